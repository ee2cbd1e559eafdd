"""What the formats have in common: a labelled interval of a recording, and where that recording is."""

import os
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path, PureWindowsPath

from tats.sources.listing import Finder

POINT_SECONDS = 1.0
"""What is marked at an instant is taken to last this long, around it."""


@dataclass(frozen=True)
class Event:
    video: str
    label: str
    start: float
    end: float
    """In seconds from the recording's first frame."""
    score: float | None = None
    """The probability of the label, beside the others and "none of these". A mark has none."""
    nearest: str | None = None
    """The most similar example, as `NAME#t=START,END`."""
    actor: int | None = None
    """Who does it, where several are told apart."""
    checked: bool | None = None
    """In a review's table, whether a person has confirmed it."""

    @property
    def status(self) -> str | None:
        return None if self.checked is None else "checked" if self.checked else "suggested"

    def record(self) -> dict[str, object]:
        """Without the fields that it lacks."""
        return {name: value for name, value in vars(self).items() if value is not None}


Locate = Callable[[str], str]
"""From a recording as a file names it, to its path here."""


@dataclass(frozen=True)
class Format:
    suffixes: tuple[str, ...]
    write: Callable[[Path, Sequence[Event], "Target"], None]
    read: Callable[[Path, Locate], Iterable[Event] | None] | None = None
    """Gives None for a file of another format with the same suffix. Without it, the file is read as a list."""
    one_recording: bool = False


@dataclass(frozen=True)
class Target:
    """What a file is written for, under a temporary name."""

    path: Path
    videos: Sequence[str]
    """Those with no event too."""

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    def name(self, video: str) -> str:
        """Relative paths in a file start at its own folder."""
        return video if os.path.isabs(video) else os.path.relpath(video, self.path.absolute().parent)


def locator(top: str) -> Locate:
    """Other programs save the paths of the computer that they ran on. The longest ending that exists here counts."""
    find = Finder(top)

    def locate(written: str) -> str:
        parts = PureWindowsPath(written).parts
        tried = [find(written), *(find("/".join(parts[first:])) for first in range(1, len(parts)))]
        return next((path for path in tried if os.path.exists(path)), tried[0])

    return cache(locate)


def interval(start: float, end: float) -> tuple[float, float]:
    if start == end:
        start, end = start - POINT_SECONDS / 2, end + POINT_SECONDS / 2
    return round(max(0.0, start), 6), round(end, 6)

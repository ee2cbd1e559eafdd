"""Marks from other programs, and events for them."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import inf
from pathlib import Path
from typing import Any

from tats.errors import TatsError, require_choice, some
from tats.runtime.durable import Location
from tats.runtime.outputs import Output, claim_output
from tats.sources.clips import ClipSource, Source, spelt_alike
from tats.sources.exchange.boris import BORIS
from tats.sources.exchange.elan import ELAN
from tats.sources.exchange.label_studio import LABEL_STUDIO
from tats.sources.exchange.marks import Event, Format, Target, locator
from tats.sources.exchange.subtitles import SUBTITLES
from tats.sources.exchange.tables import JSON, TABLE
from tats.sources.listing import listed_id

__all__ = ["FORMATS", "Event", "EventFiles", "claim_each", "claim_event_files", "read_marks"]
FORMATS = {
    "table": TABLE,
    "json": JSON,
    "boris": BORIS,
    "elan": ELAN,
    "label-studio": LABEL_STUDIO,
    "subtitles": SUBTITLES,
}
"""A suffix is written in the first that has it, and read by the last that knows the file."""
EACH = "{name}"


def read_marks(file: Path, root: Path | None = None) -> Source | None:
    """None for a plain list. Relative paths start at `root`, or else at the file's own folder."""
    top = os.path.abspath(root or file.parent)
    for name, one in reversed(FORMATS.items()):
        try:
            if one.read and file.suffix.lower() in one.suffixes and (marks := one.read(file, locator(top))) is not None:
                return _as_source(file, top, marks)
        except (KeyError, IndexError, TypeError, ValueError, AttributeError, ZeroDivisionError) as error:
            raise TatsError(f"{file} lacks what the format {name} needs ({error}). Export it again.") from error
    return None


def _as_source(file: Path, top: str, marks: Iterable[Event]) -> Source:
    clips: dict[str, ClipSource] = {}
    for mark in marks:
        if not mark.label.strip() or not 0 <= mark.start < mark.end < inf:
            raise TatsError(f"{file} has the mark {mark.label!r} from {mark.start:g} to {mark.end:g} s. Correct it.")
        clip_id = listed_id(mark.video, top, mark.start or None, mark.end)
        clip = ClipSource(clip_id, mark.video, mark.label, start_seconds=mark.start or None, end_seconds=mark.end)
        if (other := clips.setdefault(clip_id, clip)).label != clip.label:
            raise TatsError(f"{file} marks {clip_id} as both {other.label!r} and {clip.label!r}. Keep one.")
    if not clips:
        raise TatsError(f"{file} holds no marks. Mark a few events of each class.")
    return spelt_alike(Source(os.path.abspath(file), tuple(clips.values())))


@dataclass(frozen=True)
class EventFiles:
    format: Format
    outputs: Sequence[tuple[Output, Sequence[str]]]
    """Each with its recordings."""

    def write(self, events: Sequence[Event], read: Sequence[str]) -> list[str]:
        """Leaves alone a file none of whose recordings could be `read`."""
        written = []
        for output, videos in self.outputs:
            if own := dict.fromkeys(video for video in videos if video in read):
                with output.writing() as file:
                    self.format.write(file, [one for one in events if one.video in own], Target(output.path, [*own]))
                written.append(str(output.path))
        return written


def claim_each(
    option: str, file: Location, suffixes: Sequence[str], videos: Sequence[str], *, apart: bool, **guards: Any
) -> list[tuple[Output, Sequence[str]]]:
    """One file for all the videos, or with {name} in it, one for each. `guards` are those of `claim_output`."""
    files = defaultdict(list)
    for video in videos:
        files[os.fspath(file).replace(EACH, Path(video).stem)].append(video)
    if (apart or EACH in os.fspath(file)) and (shared := max(files.values(), key=len))[1:]:
        raise TatsError(
            f"{option} is {file}, and such a file holds one recording, not {some(shared, 2)}. Put {EACH} in it, as in "
            f"out/{EACH}{Path(file).suffix}, and give the recordings different names."
        )
    return [(claim_output(option, name, suffixes, **guards), own) for name, own in files.items()]


def claim_event_files(
    file: Location, format_name: str | None, videos: Sequence[str], option: str = "--output", **guards: Any
) -> EventFiles:
    """Refuses before any work."""
    if format_name:
        require_choice("--format", format_name, FORMATS)
    offered = [FORMATS[format_name]] if format_name else list(FORMATS.values())
    chosen = next((one for one in offered if Path(file).suffix.lower() in one.suffixes), offered[0])
    suffixes = list(dict.fromkeys(suffix for one in offered for suffix in one.suffixes))
    return EventFiles(chosen, claim_each(option, file, suffixes, videos, apart=chosen.one_recording, **guards))

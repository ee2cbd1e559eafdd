"""Which of a folder's images are a recording's frames, and when each is shown, from their names."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import accumulate, pairwise
from statistics import median_low

from tats.errors import VideoError, some
from tats.sources.formats import IMAGE_EXTENSIONS, extension

_NUMBER = re.compile(r"([0-9]+(?:\.[0-9]+)?)")
_DERIVED = re.compile(r"flow|depth|mask|seg|label|thumb|^[xyuv][_-]?#")
"""In the names of what tools save beside the frames."""
_FEW_MISSING = 25
_Numbers = tuple[Decimal, ...]


@dataclass(frozen=True)
class FrameNames:
    names: list[str]
    places: list[int]
    """Each one's place in time, from 0. Places that none has are missing frames."""

    @property
    def missing(self) -> int:
        return self.places[-1] + 1 - len(self.places)


def numbered_images(names: Iterable[str]) -> list[str]:
    images = (name for name in names if name[0] != "." and extension(name) in IMAGE_EXTENSIONS)
    return sorted(name for name in images if _NUMBER.search(os.path.splitext(name)[0]))


def frame_names(names: Iterable[str]) -> FrameNames:
    """Raises VideoError unless the names make exactly one recording."""
    parts = {name: _NUMBER.split(os.path.splitext(name)[0].casefold()) for name in numbered_images(names)}
    if not parts:
        raise VideoError("it is a folder with no numbered frames")
    if len({texts[0] for texts in parts.values()}) == 1 and len({Decimal(t[1]) for t in parts.values()}) == len(parts):
        return _timed({name: Decimal(texts[1]) for name, texts in parts.items()})
    patterns: dict[str, dict[str, _Numbers]] = defaultdict(dict)
    for name, texts in parts.items():
        patterns["#".join(texts[::2])][name] = tuple(map(Decimal, texts[1::2]))
    longest = max(map(len, patterns.values()))
    kept = [pattern for pattern, numbers in patterns.items() if len(numbers) > 1 or longest == 1]
    kept = [pattern for pattern in kept if not _DERIVED.search(pattern)] or kept
    if len(kept) > 1:
        raise _several(next(iter(patterns[pattern])) for pattern in kept)
    return _ordered(kept[0], patterns[kept[0]])


def _several(examples: Iterable[str]) -> VideoError:
    return VideoError(f"it holds several series of frames, such as {some(examples, 3)}; give each its own folder")


def _ordered(pattern: str, numbers: dict[str, _Numbers]) -> FrameNames:
    names = sorted(numbers, key=numbers.__getitem__)
    columns = list(zip(*map(numbers.__getitem__, names), strict=True))
    for column in columns:
        if all(before < after for before, after in pairwise(column)):
            return _timed(dict(zip(names, column, strict=True)))
    if twins := next(((a, b) for a, b in pairwise(names) if numbers[a] == numbers[b]), None):
        raise _several(twins)
    # Several numbers change. A date and time of day is one series; a camera's number beside the frame's is not.
    varying = [place for place, column in enumerate(columns) if len(set(column)) > 1]
    between = pattern.split("#")[1:-1]
    if len(columns) < 3 or not all(re.fullmatch(r"[-_:.,t hms]+", text) for text in between[varying[0] : varying[-1]]):
        raise _several((names[0], names[-1]))
    if len(set(columns[varying[0]])) * len({row[varying[0] + 1 :] for row in numbers.values()}) == len(names):
        raise _several((names[0], names[-1]))
    return FrameNames(names, list(range(len(names))))


def _timed(number_of: dict[str, Decimal]) -> FrameNames:
    """The usual step from one number to the next is one frame, whether they count frames or milliseconds."""
    names = sorted(number_of, key=number_of.__getitem__)
    steps: Sequence[Decimal] = [number_of[after] - number_of[before] for before, after in pairwise(names)]
    usual = median_low(steps) if steps else Decimal(1)
    lengths = [max(1, round(step / usual)) for step in steps]
    if sum(lengths) > 2 * len(names) + _FEW_MISSING:
        jump = lengths.index(max(lengths))
        raise VideoError(
            f"most of its frames are missing, as between {names[jump]} and {names[jump + 1]}; "
            "give each stretch its own folder, or number them anew"
        )
    return FrameNames(names, [0, *accumulate(lengths)])

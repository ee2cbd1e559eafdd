"""What a person has said of the recordings, and how one more answer changes that."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from tats.predict.timeline.marks import NONE

_TOUCHING_SECONDS = 0.002


@dataclass(frozen=True, order=True)
class Mark:
    video: str
    """An absolute path."""
    start: float
    end: float
    """In seconds; infinite for a clip that is an example as a whole."""
    label: str
    """NONE for a rejection."""
    part: bool = field(default=False, compare=False)
    """An answer about a stretch, whose event may reach beyond it. A list does not keep this."""


@dataclass(frozen=True)
class Change:
    """One step of undo."""

    added: Sequence[Mark] = ()
    removed: Sequence[Mark] = ()
    named: Sequence[str] = ()
    """New classes."""


def uncovered(start: float, end: float, marks: Iterable[Mark]) -> Iterator[tuple[float, float]]:
    """What is left of an interval. The marks are of its recording, and in order."""
    for mark in marks:
        if mark.start >= end:
            break
        if mark.start - start > _TOUCHING_SECONDS:
            yield start, mark.start
        start = max(start, mark.end)
    if end - start > _TOUCHING_SECONDS:
        yield start, end


def painted(marks: Iterable[Mark], new: Mark) -> set[Mark]:
    """The new mark replaces what it covers. Parts of one event that touch become one mark."""
    result, whole = set(), new
    for mark in marks:
        gap = max(mark.start - new.end, new.start - mark.end)
        if mark.video != new.video or gap > _TOUCHING_SECONDS:
            result.add(mark)
        elif mark.label == new.label and (mark.part or new.part or new.label == NONE):
            start, end = min(whole.start, mark.start), max(whole.end, mark.end)
            whole = replace(whole, start=start, end=end, part=whole.part and mark.part)
        else:
            result.update(replace(mark, start=start, end=end) for start, end in uncovered(mark.start, mark.end, [new]))
    return result | {whole}

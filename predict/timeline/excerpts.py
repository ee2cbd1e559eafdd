"""The parts of the example recordings that are learnt from: around every boundary, and a sample of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.timeline.moments import Described, Moments, count, joined, taken

_PIECE_MOMENTS, _SAMPLED_PIECES = 40, 30


@dataclass(frozen=True)
class Span:
    label: str | None
    """None where the user says that it is none of the classes."""
    start: float
    end: float
    example: str = ""
    """Its name among the examples."""
    part: bool = False
    """Its event may begin before it and go on after it, so it tells nothing of lengths and phases."""

    @cached_property
    def moments(self) -> range:
        """Those whose middle it covers, and at least one."""
        first, stop = (round(seconds * MOMENTS_A_SECOND) for seconds in (self.start, self.end))
        return range(first, stop) if stop > first else range(first := int(self.start * MOMENTS_A_SECOND), first + 1)


@dataclass(frozen=True)
class Excerpt:
    recording: str
    first: int
    """Its first moment's number in the recording."""
    moments: Moments
    spans: tuple[Span, ...]
    """In the recording's seconds."""
    known: tuple[Span, ...] = ()
    """Examples that were removed. Nothing is learnt from their time."""

    def within(self, span: Span) -> slice:
        first, stop = (min(max(at - self.first, 0), count(self.moments)) for at in (span.moments[0], span.moments.stop))
        return slice(first, stop)


def excerpts_of(name: str, recording: Described, spans: Sequence[Span]) -> list[Excerpt]:
    """A recording of up to 5 minutes is kept whole."""
    spans = [replace(span, end=min(span.end, recording.count / MOMENTS_A_SECOND)) for span in spans]
    pieces = -(-recording.count // _PIECE_MOMENTS)
    kept = np.zeros(pieces, bool)
    kept[np.linspace(0, pieces - 1, _SAMPLED_PIECES).round().astype(int)] = True
    edges = np.array([at for span in spans for at in (span.moments[0], span.moments[-1])], int)
    kept[
        ((edges[:, None] + np.array([-0.5, 0.5]) * _PIECE_MOMENTS) // _PIECE_MOMENTS).astype(int).clip(0, pieces - 1)
    ] = True
    kept, parts, done = kept.repeat(_PIECE_MOMENTS)[: recording.count], [], 0
    for part in recording.parts():
        wanted = kept[done : (done := done + count(part))]
        parts.append(part if wanted.all() else taken(part, wanted))
    moments, runs = joined(parts), np.flatnonzero(np.diff(kept, prepend=False, append=False)).reshape(-1, 2).tolist()
    excerpts, done = [], 0
    for first, stop in runs:
        inside = tuple(span for span in spans if span.moments[0] < stop and span.moments[-1] >= first)
        excerpts.append(Excerpt(name, first, taken(moments, slice(done, done := done + stop - first)), inside))
    return excerpts

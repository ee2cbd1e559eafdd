"""From the marks so far to suggestions for the rest of a recording.

Shapes: T moments, C classes with "none" as the last.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from math import inf

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.examples import Example
from tats.predict.timeline.decoding import PHASES, runs
from tats.predict.timeline.excerpts import Excerpt, Span, excerpts_of
from tats.predict.timeline.marks import span_for
from tats.predict.timeline.moments import Described
from tats.predict.timeline.scoring import MomentScorer
from tats.sources import ClipSource
from tats.sources.clips import printable, window_id
from tats.sources.exchange import Event
from tats.sources.fingerprint import current_sha256
from tats.viewer.review.marks import Mark, uncovered

_RULED_OUT, _SHORTEST_SECONDS = -30, 0.3
_OVERHANG_SECONDS = 1.5
"""Where a person has set an event's edge, so little more of it is no event of its own."""


def as_clip(mark: Mark) -> ClipSource:
    start, end = mark.start or None, None if mark.end == inf else mark.end
    name = window_id(printable(mark.video), start, end)
    return ClipSource(name, mark.video, mark.label, start_seconds=start, end_seconds=end)


def taught(marks: Sequence[Mark], recording: Described) -> tuple[list[Example], list[Excerpt]]:
    """By the marks of one recording, as far as it has been measured."""
    if not (marks := [mark for mark in marks if mark.start < recording.count / MOMENTS_A_SECOND]):
        return [], []
    examples = [Example.of(as_clip(mark), current_sha256(marks[0].video)) for mark in marks]
    spans = [replace(span_for(example), part=mark.part) for example, mark in zip(examples, marks, strict=True)]
    return examples, excerpts_of(examples[0].recording, recording, spans)


@dataclass(frozen=True)
class Findings:
    """In one recording."""

    classes: Sequence[str]
    probabilities: np.ndarray  # [T, C]
    labels: np.ndarray
    """[T], along the likeliest path that agrees with the marks."""

    @classmethod
    def of(cls, scorer: MomentScorer, recording: Described, marks: Sequence[Mark]) -> "Findings":
        scores, numbers = scorer.whole(recording), {name: place for place, name in enumerate(scorer.classes)}
        for mark in sorted(marks, key=lambda mark: mark.start - mark.end):  # The shorter of two wins.
            states = scores.states[moments_of(mark, recording.count)]
            states[:] = _RULED_OUT
            states[:, numbers.get(mark.label, -1)] = 0
        return cls(scorer.classes, scores.probabilities, scorer.grammar.best_path(scores.states) // PHASES)

    @property
    def confidence(self) -> np.ndarray:
        """[T], the probability of what is suggested."""
        return np.asarray(self.probabilities[np.arange(len(self.labels)), self.labels])

    def suggestions(self, video: str, seconds: float, marks: Sequence[Mark]) -> Iterator[Event]:
        """For the time that these marks, which are in order, leave open."""
        confidence = self.confidence
        said = {(mark.label, at) for mark in marks if not mark.part for at in (mark.start, mark.end)}
        for first, stop, label in runs(self.labels):
            if label == len(self.classes):
                continue
            for start, end in uncovered(first / MOMENTS_A_SECOND, min(stop / MOMENTS_A_SECOND, seconds), marks):
                beside_its_like = not said.isdisjoint((self.classes[label], at) for at in (start, end))
                if end - start >= (_OVERHANG_SECONDS if beside_its_like else _SHORTEST_SECONDS):
                    score = round(float(confidence[Span(None, start, end).moments].mean()), 3)
                    yield Event(video, self.classes[label], round(start, 3), round(end, 3), score, checked=False)


def moments_of(mark: Mark, count: int) -> slice:
    """In a recording of `count`."""
    moments = Span(None, mark.start, min(mark.end, count / MOMENTS_A_SECOND)).moments
    return slice(moments.start, moments.stop)

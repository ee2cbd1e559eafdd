"""From each moment's scores to events, by the likeliest path through a hidden Markov model.

An event goes through its class's beginning, middle and end. How long each lasts, and what follows what, is learnt
from the marks.

Shapes: T moments, C classes with "none" as the last, PHASES.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.timeline.excerpts import Span

PHASES = 3
_NONE_MOMENTS, _NEIGHBOURS_SECONDS = 16, 1
_HASTE = 0.7
"""Events are expected to be this much shorter than the marks: missing a short one costs more than a long."""


@dataclass(frozen=True)
class Grammar:
    onward: np.ndarray
    """[C], the chance that a phase ends with any one moment."""
    following: np.ndarray
    """[C, C], the chance of each class after each."""

    @classmethod
    def of(cls, classes: Sequence[str], recordings: Iterable[Iterable[Span]]) -> "Grammar":
        number, none = {name: place for place, name in enumerate(classes)}, len(classes)
        lengths: list[list[int]] = [[] for _ in range(none + 1)]
        seen = np.zeros((none + 1, none + 1))
        for spans in recordings:
            whole = (span for span in spans if not span.part)
            events = sorted((span.start, span.end, number[span.label]) for span in whole if span.label is not None)
            for start, end, label in events:
                lengths[label].append(max(1, round((end - start) * MOMENTS_A_SECOND)))
            for (_, end, label), (start, _, after) in pairwise(events):
                for pair in [(label, after)] if start - end < _NEIGHBOURS_SECONDS else [(label, none), (none, after)]:
                    seen[pair] += 1
        usual = np.exp([np.log(some or [_NONE_MOMENTS]).mean() for some in lengths])
        following = 2 * seen + 1 / (none + 1)
        np.fill_diagonal(following, 0.01)
        return cls((PHASES / (_HASTE * usual)).clip(max=0.7), following / following.sum(axis=1, keepdims=True))

    def start_after(self, label: int) -> np.ndarray:
        """[C, PHASES], log scores of the first state after an event of this class."""
        return np.column_stack([np.log(self.following[label]), np.full((len(self.onward), PHASES - 1), -1e9)])

    def best_path(self, scores: np.ndarray, start: np.ndarray | None = None) -> np.ndarray:
        """The state [T], class * PHASES + phase, from log scores [T, C, PHASES] and those of the first state."""
        count = len(self.onward)
        classes = np.arange(count)
        stay, onward = np.log1p(-self.onward)[:, None], np.log(self.onward)[:, None]
        leaving = (np.log(self.following) + onward).T.copy()  # [to, from]
        total, arriving = scores[0].astype(float) + (0 if start is None else start), np.zeros((count, PHASES))
        moved, after = np.zeros(scores.shape, bool), np.zeros(scores.shape[:2], np.int16)
        for moment in range(1, len(scores)):
            entering = leaving + total[:, -1]
            after[moment] = best = entering.argmax(axis=1)
            arriving[:, 0], arriving[:, 1:] = entering[classes, best], total[:, :-1] + onward
            total += stay
            np.greater(arriving, total, out=moved[moment])
            np.maximum(arriving, total, out=total)
            total += scores[moment]
        path, (label, phase) = np.empty(len(scores), int), divmod(int(total.argmax()), PHASES)
        for moment in range(len(scores) - 1, -1, -1):
            path[moment] = label * PHASES + phase
            if moved[moment, label, phase]:
                label, phase = (label, phase - 1) if phase else (int(after[moment, label]), PHASES - 1)
        return path


def runs(labels: np.ndarray) -> list[tuple[int, int, int]]:
    """(first, stop, class) of each stretch of one class."""
    bounds = [0, *(np.flatnonzero(np.diff(labels)) + 1).tolist(), len(labels)]
    return [(first, stop, int(labels[first])) for first, stop in pairwise(bounds)]

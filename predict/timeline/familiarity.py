"""Whether a moment is at all like a class's marks. The linear scorer says only which class it is most like.

Motion and outline decide, and not looks: a new room or a new person makes no action unknown.

Shapes: T moments, R marked moments that are kept for reference, C classes.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tats.models.stillness import STILL_MOTION, least_motion
from tats.predict.timeline.context import Window, means
from tats.predict.timeline.excerpts import Excerpt
from tats.predict.timeline.moments import Moments
from tats.predict.timeline.samples import Samples

_WEIGHTS = {"sweep": 1, "gait": 1, "swell": 1, "route": 0.5, "effort": 0.3, "outline": 0.15}
_AROUND, _WIDELY = Window(-2, 2, 1), Window(-12, 12, 1)
_MOST_REFERENCES, _MARGIN = 400, 1.3
_LEAST_LIMIT, _USUAL_LIMIT = 0.2, 0.6
_STARTED = 5 * STILL_MOTION
_RULED_OUT = 2.0


def _moves(moments: Moments) -> np.ndarray:
    return means(np.concatenate([moments[name].astype(np.float32) * _WEIGHTS[name] for name in _WEIGHTS], 1), _AROUND)


def liveliness(moments: Moments) -> np.ndarray:
    """[T, 2]: how much moves within a few seconds, and how much has up to now."""
    return np.column_stack([means(moments["motion"], _WIDELY), moments["moved"]])


def _distances(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    products = first @ (-2 * second.T)
    products += (second**2).sum(axis=1)
    products += (first**2).sum(axis=1)[:, None]
    return np.asarray(products)


@dataclass(frozen=True)
class Familiarity:
    references: np.ndarray  # [R, width], class after class
    firsts: np.ndarray  # [C]
    examples: Sequence[str]  # [R]
    limit: float
    """The distance beyond which a moment begins to count as unlike a class."""
    least: np.ndarray
    """[C, 2] of liveliness. What is stiller than any of a class's marks, or has never moved, is not that class."""

    @classmethod
    def of(cls, excerpts: Sequence[Excerpt], samples: Samples, count: int) -> "Familiarity":
        samples = samples[samples.label < count]
        moves, lively = (
            np.concatenate([describe(excerpts[place].moments)[moments] for place, moments in samples.by_excerpt()])
            for describe in (_moves, liveliness)
        )
        apart, alike = samples.fold[:, None] != samples.fold, samples.label[:, None] == samples.label
        # From each marked moment to its class in another fold. With one mark a class, any other must do.
        compared = apart & alike if (apart & alike).any() else samples.piece[:, None] != samples.piece
        nearest = np.where(compared, _distances(moves, moves), np.inf).min(axis=1)[compared.any(axis=1)]
        limit = max(_LEAST_LIMIT, _MARGIN * float(np.percentile(nearest, 80))) if len(nearest) else _USUAL_LIMIT
        of_class = [np.flatnonzero(samples.label == label) for label in range(count)]
        quiet = [np.percentile(lively[some], 5, axis=0) for some in of_class]
        least = np.array([[least_motion(now), _STARTED * (ever > _STARTED)] for now, ever in quiet])
        kept = [some[:: -(-len(some) // max(10, _MOST_REFERENCES // count))] for some in of_class]
        order, firsts = np.concatenate(kept), np.cumsum([0, *map(len, kept[:-1])])
        return cls(moves[order], firsts, samples.example[order].tolist(), limit, least)

    def __call__(self, moments: Moments) -> tuple[np.ndarray, np.ndarray]:
        """[T, C] each: what to take off each class's score, and its nearest reference."""
        by_class = np.split(_distances(_moves(moments), self.references), self.firsts[1:], axis=1)
        beyond = np.stack([some.min(axis=1) for some in by_class], axis=1) / self.limit - 1
        too_still = (liveliness(moments)[:, None] < self.least).any(axis=2)
        nearest = self.firsts + np.stack([some.argmin(axis=1) for some in by_class], axis=1)
        return (2.3 * beyond).clip(_RULED_OUT * too_still, _RULED_OUT), nearest

"""The moments that are learnt from, with what the marks say of each.

Shapes: N samples.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.timeline.excerpts import Excerpt
from tats.predict.timeline.moments import count

_MOST_SAMPLES, _LEAST_A_CLASS, _TRIALS = 1000, 20, 4
_UNMARKED_PIECE_MOMENTS, _BLURRED_MOMENTS, _UNMARKED_AS_MARKS = 24, 2, 4


@dataclass(frozen=True)
class Samples:
    """Each is [N]."""

    excerpt: np.ndarray
    moment: np.ndarray
    """Within the excerpt."""
    label: np.ndarray
    """The last is "none", which unmarked time is taken for too."""
    marked: np.ndarray
    progress: np.ndarray
    """From 0 to 1 through its mark, or NaN in a part of an event."""
    piece: np.ndarray
    """Equal for one mark, or for a few unmarked seconds."""
    fold: np.ndarray
    """What is left out together: a recording, or where no class is marked in two, a piece."""
    example: np.ndarray
    weight: np.ndarray
    """A long mark counts more than a short one, but not in proportion."""

    def __getitem__(self, some: np.ndarray) -> "Samples":
        return Samples(*(getattr(self, field.name)[some] for field in fields(self)))

    def balanced(self) -> np.ndarray:
        """Weights that sum to 1, and alike for each class."""
        weights = self.weight / np.bincount(self.label, self.weight)[self.label]
        return np.asarray(weights / weights.sum(), np.float32)

    def folds(self) -> list[np.ndarray]:
        return [np.flatnonzero(self.fold == fold) for fold in np.unique(self.fold)]

    def by_excerpt(self) -> list[tuple[int, np.ndarray]]:
        """Each excerpt's moments, in the order of the samples."""
        return [(place, self.moment[self.excerpt == place]) for place in np.unique(self.excerpt).tolist()]

    def repeats(self) -> np.ndarray:
        """For each class that is marked, in how many folds beyond its first."""
        counts = _places_of_each(self.label[self.marked], self.fold[self.marked])
        return np.asarray(counts[counts > 0] - 1)

    @cached_property
    def trial(self) -> np.ndarray:
        """The folds dealt into a few groups, so that a class's are spread over them."""
        _, firsts, numbers = np.unique(self.fold, return_index=True, return_inverse=True)
        return np.asarray(np.argsort(np.argsort(self.label[firsts], kind="stable"))[numbers] % _TRIALS)

    def testable(self) -> np.ndarray:
        """Those whose class can be learnt without their trial."""
        return np.asarray(_places_of_each(self.label, self.trial)[self.label] > 1)


def _places_of_each(labels: np.ndarray, places: np.ndarray) -> np.ndarray:
    return np.bincount(np.unique(np.column_stack([labels, places]), axis=0)[:, 0])


def samples_of(excerpts: Sequence[Excerpt], classes: Sequence[str]) -> Samples:
    numbers: dict[str | None, int] = {name: place for place, name in enumerate([*classes, None])}
    pieces: dict[object, int] = {}
    recordings: dict[str, int] = {}
    parts = []
    for place, excerpt in enumerate(excerpts):
        moment = np.arange(count(excerpt.moments))
        label, progress, weight = (np.full(len(moment), value) for value in (len(classes), 0.5, 6**-0.5))
        marked, usable, example = (
            np.zeros(len(moment), bool),
            np.ones(len(moment), bool),
            np.full(len(moment), "", object),
        )
        starts = range(0, len(moment), _UNMARKED_PIECE_MOMENTS)
        piece = np.array([pieces.setdefault((place, start), len(pieces)) for start in starts])
        piece = piece.repeat(_UNMARKED_PIECE_MOMENTS)[: len(moment)]
        for span in (*excerpt.spans, *excerpt.known):  # What borders on a mark is not surely unlike it.
            within = excerpt.within(span)
            usable[max(0, within.start - _BLURRED_MOMENTS) : within.stop + _BLURRED_MOMENTS] = False
        for span in sorted(excerpt.spans, key=lambda span: span.start - span.end):  # The shorter of two wins.
            within, whole = excerpt.within(span), span.moments
            label[within], marked[within], example[within] = numbers[span.label], True, span.example
            piece[within] = pieces.setdefault((excerpt.recording, span), len(pieces))
            progress[within] = np.nan if span.part else (moment[within] + excerpt.first + 0.5 - whole[0]) / len(whole)
            weight[within] = (len(whole) / MOMENTS_A_SECOND) ** -0.5
        recording = np.full(len(moment), recordings.setdefault(excerpt.recording, len(recordings)))
        columns = np.full(len(moment), place), moment, label, marked, progress, piece, recording, example, weight
        parts.append([column[usable | marked] for column in columns])
    samples = _with_unmarked_limited(Samples(*map(np.concatenate, zip(*parts, strict=True))), len(classes))
    return _thinned(samples if samples.repeats().any() else replace(samples, fold=samples.piece))


def _with_unmarked_limited(samples: Samples, none: int) -> Samples:
    """All unmarked time weighs as a few marks, so that a rejection counts beside hours of it.

    Recordings share that as they share the events. Otherwise the look of one with few marks would be learnt as "none".
    """
    events = samples.label < none
    of_events, unmarked = (np.bincount(samples.fold, samples.weight * some) for some in (events, ~samples.marked))
    allowed = _UNMARKED_AS_MARKS * of_events / len(np.unique(samples.piece[events]))
    factors = np.where(samples.marked, 1, (allowed / (unmarked + 1e-9)).clip(1e-6, 1)[samples.fold])
    return replace(samples, weight=samples.weight * factors)


def _thinned(samples: Samples) -> Samples:
    """Neighbouring moments are nearly alike. Rare classes and short marks keep the most of theirs."""
    shares = samples.balanced()
    wanted = shares * max(_MOST_SAMPLES, _LEAST_A_CLASS * len(np.unique(samples.label)))
    chance, order = wanted.clip(max=1), np.argsort(samples.piece, kind="stable")
    kept = np.sort(order[np.diff(np.floor(np.cumsum(chance[order]) + 0.5), prepend=0) > 0])
    return replace(samples, weight=samples.weight / chance)[kept]

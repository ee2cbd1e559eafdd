"""Chooses the second whose answer would teach most.

The least sure one is usually an oddity, which teaches little about the rest. So an answer is valued by how much it
would settle of all the others, as a Gaussian process over their descriptions tells. Those count most that are in doubt,
or seem to be of a rare class.

Shapes: S whole seconds; P of them in the pool; C classes with "none" as the last; D widths.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.timeline.context import WEIGHTS, Window, means, side_by_side
from tats.predict.timeline.moments import Described
from tats.viewer.review.marks import Mark, uncovered
from tats.viewer.review.suggesting import Findings, moments_of

_WINDOWS = (Window(0, 0, 0.4), Window(-1, -1, 0.2), Window(1, 1, 0.2), Window(-4, -2, 0.1), Window(2, 3, 0.1))
"""In seconds."""
_AROUND = Window(-6, 6, 1)
_MOST_OPEN, _MOST_KNOWN, _SHORTEST_SECONDS = 900, 400, 0.3
_SHARPNESS, _NOISE, _RARITY, _DOUBT = 0.4, 0.3, 1.5, 1.5
_LEAST_SHARE, _LEAST_NONE_SHARE = 1e-3, 0.3
"""However little there is of "none", it is no rare class worth seeking."""


@dataclass(frozen=True)
class Question:
    video: str
    start: float
    end: float


def _by_second(values: np.ndarray) -> np.ndarray:
    """Means of each whole second of moments."""
    seconds = len(values) // MOMENTS_A_SECOND
    return np.asarray(values[: seconds * MOMENTS_A_SECOND].reshape(seconds, MOMENTS_A_SECOND, values.shape[1]).mean(1))


class Asker:
    """Remembers each recording's descriptions, at about 10 MB an hour."""

    def __init__(self) -> None:
        self._described: dict[str, tuple[int, np.ndarray]] = {}
        self._widths: list[int] = []

    def __call__(
        self,
        recordings: Mapping[str, Described],
        findings: Mapping[str, Findings],
        marks: Sequence[Mark],
        skipped: Sequence[Question] = (),
    ) -> Question | None:
        """All are by the recording's path. What is like a `skipped` question is asked less, as if it were answered."""
        done = sorted([*marks, *(Mark(one.video, one.start, one.end, "") for one in skipped)])
        own = {video: [mark for mark in done if mark.video == video] for video in recordings}
        covered = [_covered(own[video], recording.count) for video, recording in recordings.items()]
        if not any((shares == 0).any() for shares in covered):
            return _longest_gap(recordings, own)
        places = [(video, at) for video, shares in zip(recordings, covered, strict=True) for at in range(len(shares))]
        shares = np.concatenate(covered)
        worth, inside = _worth([findings.get(video) for video in recordings], [*map(len, covered)])
        pool, weights = _drawn(np.flatnonzero(shares == 0), worth, _MOST_OPEN)
        known, _ = _drawn(np.flatnonzero(shares >= 0.5), np.ones(len(shares)), _MOST_KNOWN)
        kernel = self._kernel(recordings, [places[one] for one in (*pool, *known)])
        # At an event's edge even a person is unsure, and one key cannot answer.
        video, start = places[pool[(_settled(kernel, weights) * inside[pool]).argmax()]]
        return Question(video, start, min(start + 1, recordings[video].extent.seconds))

    def _kernel(self, recordings: Mapping[str, Described], places: Sequence[tuple[str, int]]) -> np.ndarray:
        """How alike each two of these seconds are, from 0 to 1, by themselves and by what is around them."""
        products = np.zeros((len(places), len(places)), np.float32)
        runs = [(video, np.array([at for _, at in some])) for video, some in groupby(places, lambda place: place[0])]
        for window in _WINDOWS:
            shifts = np.arange(window.first, window.last + 1)
            rows = [
                self._descriptions(video, recordings[video])
                .take(seconds[:, None] + shifts, axis=0, mode="clip")
                .mean(axis=1, dtype=np.float32)
                for video, seconds in runs
            ]
            products += window.weight * _products(np.concatenate(rows), self._widths)
        return np.asarray(np.exp(_SHARPNESS * (2 * products - np.diag(products) - np.diag(products)[:, None])))

    def _descriptions(self, video: str, recording: Described) -> np.ndarray:
        """[S, D]. Every part but the last is whole seconds."""
        if self._described.get(video, (None,))[0] != recording.count:
            parts = []
            for part in recording.parts():
                self._widths = [part[name].shape[1] for name in WEIGHTS]
                parts.append(_by_second(side_by_side(part)))
            self._described[video] = recording.count, np.concatenate(parts, dtype=np.float16)
        return self._described[video][1]


def _covered(marks: Sequence[Mark], count: int) -> np.ndarray:
    """[S], the share of each second that is marked."""
    marked = np.zeros((count, 1))
    for mark in marks:
        marked[moments_of(mark, count)] = 1
    return _by_second(marked)[:, 0]


def _worth(findings: Sequence[Findings | None], counts: Sequence[int]) -> tuple[np.ndarray, np.ndarray]:
    """[S] each, of all recordings: doubt times the rarity of what is suggested, and how far within an event it is.

    What has no findings yet is average.
    """
    worth, inside = np.ones((2, sum(counts)))
    if not (classes := next((one.classes for one in findings if one), None)):
        return worth, inside
    parts, places = [], list[int]()
    for found, count, first in zip(findings, counts, accumulate(counts, initial=0), strict=False):
        if found and found.classes == classes:
            second, best = np.sort(found.probabilities, axis=1)[:, -2:].T
            suggested = np.eye(len(classes) + 1)[found.labels]
            agreeing = (means(suggested, _AROUND) * suggested).sum(axis=1)
            columns = [1 - best + second, agreeing, (found.probabilities + suggested) / 2]
            parts.append(_by_second(np.column_stack(columns))[:count])
            places += range(first, first + len(parts[-1]))
    if places:
        doubt, agreeing, belief = np.split(np.concatenate(parts), [1, 2], axis=1)
        share = belief.mean(axis=0).clip([_LEAST_SHARE] * len(classes) + [_LEAST_NONE_SHARE])
        known = (belief @ share**-_RARITY) * doubt[:, 0] ** _DOUBT + 1e-6
        worth[places], inside[places] = known / known.mean(), agreeing[:, 0]
    return worth, inside


def _drawn(some: np.ndarray, worth: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly through time and in proportion to their worth, each with the worth that it stands for."""
    if len(some) <= most:
        return some, worth[some]
    total = np.cumsum(worth[some])
    chosen, times = np.unique(np.searchsorted(total, (np.arange(most) + 0.5) * total[-1] / most), return_counts=True)
    return some[chosen], times.astype(float)


def _products(rows: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """Of each two rows, with each description at its usual weight."""
    rows = rows - rows.mean(axis=0)
    variances = np.add.reduceat(rows.var(axis=0), np.cumsum([0, *widths[:-1]])) + 1e-9
    rows *= np.sqrt(np.array(list(WEIGHTS.values())) / sum(WEIGHTS.values()) / variances).repeat(widths)
    return np.asarray(rows @ rows.T)


def _settled(kernel: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """[P], the weighted variance that each answer would remove. The kernel has the pool first, then what is known."""
    pool, known = slice(len(weights)), slice(len(weights), None)
    noisy = kernel[known, known] + _NOISE * np.eye(len(kernel) - len(weights), dtype=np.float32)
    left = kernel[pool, pool] - kernel[pool, known] @ np.linalg.solve(noisy, kernel[known, pool])
    return np.asarray(weights @ left**2 / (np.diag(left) + _NOISE))


def _longest_gap(recordings: Mapping[str, Described], marks: Mapping[str, Sequence[Mark]]) -> Question | None:
    gaps = [
        Question(video, start, end)
        for video, recording in recordings.items()
        for start, end in uncovered(0, recording.extent.seconds, marks[video])
        if end - start >= _SHORTEST_SECONDS
    ]
    return max(gaps, key=lambda gap: gap.end - gap.start, default=None)

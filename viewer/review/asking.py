"""Chooses the stretch whose answer would teach most.

The least sure stretch is usually an oddity, which teaches little about the rest. So an answer is valued by how much it
would settle of all the others, as a Gaussian process over their descriptions tells. Those count most that are in doubt,
or seem to be of a rare class.

Shapes: S stretches, one starting at each second; P of them in the pool; C classes with "none" as the last; D widths.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict.timeline.context import WEIGHTS, side_by_side
from tats.predict.timeline.moments import Described
from tats.viewer.review.marks import Mark, uncovered
from tats.viewer.review.suggesting import Findings, moments_of

QUESTION_SECONDS = 1
_MOST_OPEN, _MOST_KNOWN, _SHORTEST_SECONDS = 900, 400, 0.3
_SHARPNESS, _NOISE, _RARITY, _DOUBT = 0.4, 0.3, 1.5, 1.5
_LEAST_NONE_SHARE = 0.3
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


def _by_stretch(by_second: np.ndarray) -> np.ndarray:
    count = max(0, len(by_second) - QUESTION_SECONDS + 1)
    return np.asarray(sum(by_second[later : later + count] for later in range(QUESTION_SECONDS)) / QUESTION_SECONDS)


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
        shares, worth = np.concatenate(covered), _worth([findings.get(video) for video in recordings], covered)
        pool, weights = _drawn(np.flatnonzero(shares == 0), worth, _MOST_OPEN)
        known, _ = _drawn(np.flatnonzero(shares >= 0.5), np.ones(len(shares)), _MOST_KNOWN)
        values = {video: self._descriptions(video, recording) for video, recording in recordings.items()}
        rows = np.array([values[video][at] for video, at in (places[one] for one in (*pool, *known))], np.float32)
        video, start = places[pool[_settled(_kernel(rows, self._widths), weights).argmax()]]
        return Question(video, start, min(start + QUESTION_SECONDS, recordings[video].extent.seconds))

    def _descriptions(self, video: str, recording: Described) -> np.ndarray:
        """[S, D]. Every part but the last is whole seconds."""
        if self._described.get(video, (None,))[0] != recording.count:
            parts = []
            for part in recording.parts():
                self._widths = [part[name].shape[1] for name in WEIGHTS]
                parts.append(_by_second(side_by_side(part)))
            self._described[video] = recording.count, _by_stretch(np.concatenate(parts)).astype(np.float16)
        return self._described[video][1]


def _covered(marks: Sequence[Mark], count: int) -> np.ndarray:
    """[S], the share of each stretch that is marked."""
    marked = np.zeros((count, 1))
    for mark in marks:
        marked[moments_of(mark, count)] = 1
    return _by_stretch(_by_second(marked))[:, 0]


def _worth(findings: Sequence[Findings | None], covered: Sequence[np.ndarray]) -> np.ndarray:
    """[S] of all recordings: doubt, times the rarity of what is suggested. What has no findings yet is average."""
    worth = np.ones(sum(map(len, covered)))
    if not (classes := next((one.classes for one in findings if one), None)):
        return worth
    places, beliefs, doubts = [], [], []
    for found, shares, first in zip(findings, covered, np.cumsum([0, *map(len, covered)]), strict=False):
        if found and found.classes == classes:
            second, best = np.sort(found.probabilities, axis=1)[:, -2:].T
            belief = (found.probabilities + np.eye(len(classes) + 1)[found.labels]) / 2
            both = _by_stretch(_by_second(np.column_stack([belief, 1 - best + second])))[: len(shares)]
            places.append(first + np.arange(len(both)))
            beliefs.append(both[:, :-1])
            doubts.append(both[:, -1])
    if len(belief := np.concatenate(beliefs)):  # [S, C]
        share = belief.mean(axis=0).clip([1e-4] * len(classes) + [_LEAST_NONE_SHARE])
        known = (belief @ share**-_RARITY) * np.concatenate(doubts) ** _DOUBT + 1e-6
        worth[np.concatenate(places)] = known / known.mean()
    return worth


def _drawn(some: np.ndarray, worth: np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Evenly through time and in proportion to their worth, each with the worth that it stands for."""
    if len(some) <= most:
        return some, worth[some]
    total = np.cumsum(worth[some])
    chosen, times = np.unique(np.searchsorted(total, (np.arange(most) + 0.5) * total[-1] / most), return_counts=True)
    return some[chosen], times.astype(float)


def _kernel(rows: np.ndarray, widths: Sequence[int]) -> np.ndarray:
    """How alike each two are, from 0 to 1, with each description at its usual weight."""
    rows = rows - rows.mean(axis=0)
    variances = np.add.reduceat(rows.var(axis=0), np.cumsum([0, *widths[:-1]])) + 1e-9
    rows *= np.sqrt(np.array(list(WEIGHTS.values())) / sum(WEIGHTS.values()) / variances).repeat(widths)
    products = rows @ rows.T
    return np.asarray(np.exp(_SHARPNESS * (2 * products - np.diag(products) - np.diag(products)[:, None])))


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

"""Turns actors, window by window, into tubes that start and end with their action.

Shapes: F key frames, A actors, C classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tats.stad.tubes.linking import Step, link
from tats.stad.tubes.tube import Tube

_LEAST_OVERLAP = 0.2
_FEWEST_FRAMES = 4


@dataclass(frozen=True)
class Scored:
    """One window's actors."""

    frames: np.ndarray
    """int [F], from 1."""
    boxes: np.ndarray
    """[A, F, 4] corners in pixels."""
    scores: np.ndarray
    """[A, F, C]."""


@dataclass(frozen=True)
class Trim:
    least_score: float
    best_only: bool
    """One action for each actor at a time, as a person wants. Average precision also gains from the runners-up."""


FOR_SCORING = Trim(least_score=0.002, best_only=False)


def trimmed_tubes(video: str, windows: Sequence[Scored], labels: Sequence[str], trim: Trim) -> list[Tube]:
    steps = [Step(w.boxes[:, 0], w.boxes[:, -1], w.scores.sum(axis=2).mean(axis=1)) for w in windows]
    tubes = []
    for track in link(steps, _LEAST_OVERLAP, most_skipped=0):
        frames = np.concatenate([windows[number].frames for number, _ in track])
        boxes = np.concatenate([windows[number].boxes[actor] for number, actor in track])
        scores = np.concatenate([windows[number].scores[actor] for number, actor in track])
        if trim.best_only:
            scores = scores * (scores.argmax(axis=1)[:, None] == np.arange(len(labels)))
        fewest = min(_FEWEST_FRAMES, frames[-1] - frames[0] + 1)
        for label, column in zip(labels, scores.T, strict=True):
            for run in _runs(column, trim.least_score, share_of_peak=0 if trim.best_only else 0.4):
                if frames[run][-1] - frames[run][0] + 1 >= fewest:
                    tubes.append(Tube(video, label, frames[run], boxes[run], column[run]).gapless())
    return tubes


def _runs(scores: np.ndarray, least: float, share_of_peak: float) -> Iterator[slice]:
    """Around each peak, highest first, the frames that keep a share of it."""
    free = (scores >= least) & (scores > 0)
    for peak in np.argsort(-scores, kind="stable")[: free.sum()].tolist():
        if free[peak]:
            first, last, level = peak, peak, share_of_peak * scores[peak]
            while first > 0 and free[first - 1] and scores[first - 1] >= level:
                first -= 1
            while last + 1 < len(scores) and free[last + 1] and scores[last + 1] >= level:
                last += 1
            free[first : last + 1] = False
            yield slice(first, last + 1)

"""Turns an actor's scores into tubes that start and end with their action, decided along its whole track.

Shapes: L frames, C classes.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tats.predict.timeline.decoding import runs
from tats.stad.tubes.tracks import Track
from tats.stad.tubes.tube import Tube

_FEWEST_FRAMES, _SHARE_OF_PEAK = 4, 0.4
_CHANGE_SECONDS = 0.4
"""A label changes only for another that is e times as likely for this long."""


@dataclass(frozen=True)
class Trim:
    least_score: float
    best_only: bool
    """One action for each actor at a time, as a person wants. Average precision also gains from the runners-up."""


FOR_SCORING = Trim(least_score=0.002, best_only=False)


def trimmed_tubes(video: str, tracks: Sequence[Track], labels: Sequence[str], trim: Trim, fps: float) -> list[Tube]:
    """A track's values are its classes' probabilities."""
    tubes = []
    for track in tracks:
        found = (
            _likeliest(track.values, trim.least_score, fps)
            if trim.best_only
            else _peaks(track.values, trim.least_score)
        )
        for label, run in found:
            if run.stop - run.start >= min(_FEWEST_FRAMES, len(track.frames)):
                parts = track.frames[run], track.boxes[run], track.values[run, label]
                tubes.append(Tube(video, labels[label], *parts, actor=track.number))
    return tubes


def _likeliest(scores: np.ndarray, least: float, fps: float) -> Iterator[tuple[int, slice]]:
    """Viterbi over the classes and "none", which scores `least` throughout."""
    gains = np.log(np.column_stack([scores, np.full(len(scores), least)]) + 1e-6)
    total, came_from, states = gains[0], [], np.arange(gains.shape[1])
    for gain in gains[1:]:
        changed = total.max() - _CHANGE_SECONDS * fps
        came_from.append(np.where(total >= changed, states, total.argmax()))
        total = np.maximum(total, changed) + gain
    path = [int(total.argmax())]
    for before in reversed(came_from):
        path.append(int(before[path[-1]]))
    for first, stop, label in runs(np.array(path[::-1])):
        if label < scores.shape[1] and scores[first:stop, label].any():
            yield label, slice(first, stop)


def _peaks(scores: np.ndarray, least: float) -> Iterator[tuple[int, slice]]:
    """For each class, around each peak, highest first, the frames that keep a share of it."""
    for label, column in enumerate(scores.T):
        free = (column >= least) & (column > 0)
        for peak in np.argsort(-column, kind="stable")[: free.sum()].tolist():
            if free[peak]:
                first, last, level = peak, peak, _SHARE_OF_PEAK * column[peak]
                while first > 0 and free[first - 1] and column[first - 1] >= level:
                    first -= 1
                while last + 1 < len(column) and free[last + 1] and column[last + 1] >= level:
                    last += 1
                free[first : last + 1] = False
                yield label, slice(first, last + 1)

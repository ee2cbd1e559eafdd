"""Joins boxes, or short runs of them, into tracks: greedily and in time order, as ACT does."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tats.stad.tubes.tube import box_iou


@dataclass(frozen=True)
class Step:
    """The K candidates of one frame or window."""

    starts: np.ndarray
    """[K, 4] corners, where each begins."""
    ends: np.ndarray
    scores: np.ndarray


def link(steps: Sequence[Step], least_overlap: float, most_skipped: int) -> list[list[tuple[int, int]]]:
    """Tracks as (step, candidate) pairs. The best track so far chooses first; every candidate ends up in one."""
    tracks: list[list[tuple[int, int]]] = []
    totals: list[float] = []
    live: list[int] = []
    for now, step in enumerate(steps):
        live = [number for number in live if now - tracks[number][-1][0] <= most_skipped + 1]
        live.sort(key=lambda number: -totals[number] / len(tracks[number]))
        free = np.ones(len(step.scores), bool)
        if live and free.any():
            ends = np.stack([steps[then].ends[which] for then, which in (tracks[number][-1] for number in live)])
            for number, overlap in zip(live, box_iou(ends[:, None], step.starts), strict=True):
                if (near := free & (overlap >= least_overlap)).any():
                    best = int(np.where(near, step.scores * overlap, -1).argmax())
                    tracks[number].append((now, best))
                    totals[number] += step.scores[best]
                    free[best] = False
        for candidate in np.flatnonzero(free).tolist():
            live.append(len(tracks))
            tracks.append([(now, candidate)])
            totals.append(step.scores[candidate])
    return tracks

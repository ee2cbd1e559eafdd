"""Boxes, tubes and their overlaps, by the conventions of ACT (Kalogeiton et al., 2017).

Frames count from 1. Boxes are (x1, y1, x2, y2) in pixels from 0, with both corners included.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Tube:
    video: str
    label: str
    frames: np.ndarray
    """int [L], rising."""
    boxes: np.ndarray
    """[L, 4]."""
    scores: np.ndarray | None = None
    """[L]; None in ground truth."""

    def filled(self, first: int, last: int) -> np.ndarray:
        """The boxes of frames `first` to `last`, interpolated where the tube skips one."""
        wanted = np.arange(first, last + 1)
        return np.column_stack([np.interp(wanted, self.frames, side) for side in self.boxes.T])


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4] that broadcast."""

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.asarray((high - low + 1).clip(0).prod(axis=-1))

    shared = area(np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:]))
    return np.asarray(shared / (area(first[..., :2], first[..., 2:]) + area(second[..., :2], second[..., 2:]) - shared))


def tube_iou(first: Tube, second: Tube) -> float:
    """The overlap in time, times the mean box overlap during it."""
    starts, ends = (first.frames[0], second.frames[0]), (first.frames[-1], second.frames[-1])
    start, end = max(starts), min(ends)
    if end < start:
        return 0.0
    in_space = box_iou(first.filled(start, end), second.filled(start, end)).mean()
    return float(in_space * (end - start + 1) / (max(ends) - min(starts) + 1))

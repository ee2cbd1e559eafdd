"""Boxes, tubes and their overlaps, by the conventions of ACT (Kalogeiton et al., 2017).

Frames count from 1. Boxes are (x1, y1, x2, y2) in pixels from 0, with both corners included.
"""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tats.sources.formats import STACK_EXTENSIONS, extension, is_video_name

_FRAMES_AT_ONCE = 100_000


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
    seconds: np.ndarray | None = None
    actor: int | None = None
    """Equal for one person's tubes in a video."""

    @property
    def score(self) -> float:
        return 1.0 if self.scores is None else float(self.scores.mean())

    def at(self, frames: np.ndarray) -> np.ndarray:
        """Boxes, interpolated where the tube skips a frame."""
        return interpolated(frames, self.frames, self.boxes)

    def gapless(self) -> "Tube":
        frames = np.arange(self.frames[0], self.frames[-1] + 1)
        scores = None if self.scores is None else np.interp(frames, self.frames, self.scores)
        return Tube(self.video, self.label, frames, self.at(frames), scores, actor=self.actor)


@dataclass(frozen=True, eq=False)
class Filmed:
    """What some formats need to know of a video."""

    name: str
    size: tuple[int, int]
    seconds: np.ndarray
    """Of every frame."""

    def frames_at(self, seconds: np.ndarray) -> np.ndarray:
        """The nearest, from 1."""
        return np.searchsorted((self.seconds[1:] + self.seconds[:-1]) / 2, seconds) + 1


def interpolated(wanted: np.ndarray, known: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Rows [len(wanted), K] from those at `known`; the first and last hold beyond them."""
    return np.column_stack([np.interp(wanted, known, column) for column in rows.T])


def video_name(clip_id: str) -> str:
    """What annotations call a clip: its id with no extension."""
    name = clip_id.replace("\\", "/")
    return os.path.splitext(name)[0] if is_video_name(name) or extension(name) in STACK_EXTENSIONS else name


def tubes_by_video(tubes: Iterable[Tube]) -> dict[str, list[Tube]]:
    grouped = defaultdict(list)
    for tube in tubes:
        grouped[tube.video].append(tube)
    return grouped


def to_pixels(boxes: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """From centres and sizes [..., 4] in fractions of the frame to corners inside it."""
    low = ((boxes[..., :2] - boxes[..., 2:] / 2) * size).clip(0, np.subtract(size, 1))
    high = ((boxes[..., :2] + boxes[..., 2:] / 2) * size - 1).clip(low, np.subtract(size, 1))
    return np.concatenate([low, high], axis=-1)


def to_fractions(corners: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    low, high = corners[..., :2] / size, (corners[..., 2:] + 1) / size
    return np.concatenate([(low + high) / 2, high - low], axis=-1).astype(np.float32)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4] that broadcast."""

    def area(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return np.asarray((high - low + 1).clip(0).prod(axis=-1))

    shared = area(np.maximum(first[..., :2], second[..., :2]), np.minimum(first[..., 2:], second[..., 2:]))
    return np.asarray(shared / (area(first[..., :2], first[..., 2:]) + area(second[..., :2], second[..., 2:]) - shared))


def tube_iou(first: Tube, second: Tube, least: float = 0) -> float:
    """The overlap in time, times the mean box overlap during it. May be given as 0 where it is below `least`."""
    starts, ends = (first.frames[0], second.frames[0]), (first.frames[-1], second.frames[-1])
    start, end = max(starts), min(ends)
    whole = max(ends) - min(starts) + 1
    if end < start or end - start + 1 < least * whole:
        return 0.0
    parts = (np.arange(at, min(at + _FRAMES_AT_ONCE, end + 1)) for at in range(start, end + 1, _FRAMES_AT_ONCE))
    return float(sum(box_iou(first.at(frames), second.at(frames)).sum() for frames in parts) / whole)

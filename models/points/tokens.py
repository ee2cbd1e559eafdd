"""Trajectory-aligned tokens: for each point and frame, the patch token under the point.

Shapes: B clips, T frames, N point slots, D channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Self

import numpy as np
import torch

from tats.store import Clip


@dataclass(frozen=True)
class Tensors:
    """A record of tensors. One clip's has no batch axis; `stack` adds it."""

    @classmethod
    def stack(cls, clips: Sequence[Self], *, pin: bool = False) -> Self:
        stacked = {}
        for field in fields(cls):
            tensors = [getattr(clip, field.name) for clip in clips]
            room = torch.empty((len(clips), *tensors[0].shape), dtype=tensors[0].dtype, pin_memory=pin)
            stacked[field.name] = torch.stack(tensors, out=room)
        return cls(**stacked)

    def split(self, clips: int) -> list[Self]:
        columns = (getattr(self, field.name).split(clips) for field in fields(self))
        return [type(self)(*part) for part in zip(*columns, strict=True)]

    def to(self, device: torch.device) -> Self:
        overlap = device.type == "cuda"
        return type(self)(**{f.name: getattr(self, f.name).to(device, non_blocking=overlap) for f in fields(self)})


@dataclass(frozen=True)
class Tats(Tensors):
    """Kept as int8 until they reach the device: a quarter of the bytes to move."""

    codes: torch.Tensor  # int8 [B, T, N, D]
    scale: torch.Tensor  # [B, T, N]
    cells: torch.Tensor  # int64 [B, T, N], row * cols + col
    live: torch.Tensor  # bool [B, T, N]; false before birth and in slots that hold no point

    def tokens(self) -> torch.Tensor:
        return self.codes.float().mul_(self.scale[..., None])


def gather(clip: Clip, cells: np.ndarray, live: np.ndarray) -> Tats:
    frames, rows, cols, channels = clip.codes.shape
    flat = cells + rows * cols * np.arange(frames)[:, None]
    arrays = clip.codes.reshape(-1, channels).take(flat, axis=0), clip.scale.reshape(-1)[flat], cells, live
    return Tats(*(torch.from_numpy(np.ascontiguousarray(array)) for array in arrays))


def track_cells(clip: Clip, points: np.ndarray, slots: int) -> tuple[np.ndarray, np.ndarray]:
    """[T, N] each: the patch under each slot's point, and whether it is live."""
    filled = np.resize(points, slots)
    live = (np.arange(len(clip.codes))[:, None] >= clip.birth[filled]) & (np.arange(slots) < len(points))
    return clip.patch_cells(clip.tracks[:, filled]), live


def grid_cells(clip: Clip) -> tuple[np.ndarray, np.ndarray]:
    """The no-points baseline."""
    frames, rows, cols, _ = clip.codes.shape
    return np.tile(np.arange(rows * cols), (frames, 1)), np.ones((frames, rows * cols), bool)

"""A model that looks at every frame, or every n-th, and what the engine needs to know of it."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np

from tats.extract.video import Size
from tats.store.layout import FeatureSet

if TYPE_CHECKING:
    import torch

_SHORT_SIDE_PIXELS = (240, 480)
_MOST_ASPECT = 2.5


@dataclass(frozen=True)
class KeyFrames:
    every: int
    short_side: int | None
    """None keeps a frame's own size where that is within _SHORT_SIDE_PIXELS."""

    def numbers(self, first: int, last: int) -> np.ndarray:
        """The last frame is always one, so that no box is ever extrapolated."""
        return np.append(np.arange(first, last, self.every), last)

    def size_for(self, size: Size) -> Size:
        side = self.short_side or float(np.clip(min(size), *_SHORT_SIDE_PIXELS))
        factor = min(side / min(size), _MOST_ASPECT * side / max(size))
        return max(1, round(size[0] * factor)), max(1, round(size[1] * factor))


class FrameModel(Protocol):
    def describe(self) -> str: ...

    def run(self, frames: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
        """Arrays by kind, from a clip's key frames as uint8 RGB [F, H, W, 3]. Called from several threads."""


class FrameStage(Protocol):
    """Travels to Dask's workers, which load the model themselves."""

    @property
    def key_frames(self) -> KeyFrames: ...

    @property
    def feature_sets(self) -> tuple[FeatureSet, ...]: ...

    def bytes_per_frame(self, kind: str) -> int: ...

    def load(self, device: torch.device) -> FrameModel: ...

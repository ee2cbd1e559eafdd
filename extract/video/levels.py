"""Brings frames of more than 8 bits down to 8. Thermal and scientific cameras use a narrow band of their range."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

SAMPLED_FRAMES = 16
_WIDE_ENOUGH = 1 << 15


@dataclass(frozen=True)
class Levels:
    """One pair for a whole recording, so that a still thing keeps its grey."""

    black: float
    white: float

    def rgb(self, deep: np.ndarray) -> np.ndarray:
        """uint8 [H, W, 3] from grey or RGB."""
        scaled = (np.nan_to_num(deep.astype(np.float32)) - self.black) * (256 / (self.white - self.black))
        pixels = scaled.clip(0, 255).astype(np.uint8)
        return pixels if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, axis=2)


FULL_RANGE = Levels(0, 1 << 16)


def levels_of(samples: Iterable[np.ndarray]) -> Levels:
    """A median filter leaves out dead pixels, and keeps a warm mouse that percentiles would lose."""
    import cv2

    black, white, sixteen_bits = np.inf, -np.inf, True
    for deep in samples:
        values = cv2.medianBlur(deep.astype(np.float32), 3)
        values = values[np.isfinite(values)]
        black, white = min(black, values.min(initial=np.inf)), max(white, values.max(initial=-np.inf))
        sixteen_bits = deep.dtype.kind == "u"
    if white <= black or (sixteen_bits and white - black >= _WIDE_ENOUGH):
        return FULL_RANGE
    return Levels(float(black), float(white))

"""Frames that need no video decoder: they are RGB from the start."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from tats.errors import TatsError, require_range
from tats.extract.video.frame import Frame, Video, check_size, resized
from tats.extract.video.planes import Layout, Size


class RgbFrame(ABC):
    @abstractmethod
    def rgb(self, size: Size | None = None) -> np.ndarray: ...

    def layout(self, size: Size | None) -> Layout:
        height, width = self.rgb().shape[:2] if size is None else size[::-1]
        return Layout((width, height))

    def copy_into(self, row: np.ndarray, layout: Layout) -> None:
        row[:] = self.rgb(layout.size).ravel()


@dataclass(frozen=True)
class ArrayFrame(RgbFrame):
    pixels: np.ndarray
    seconds: float

    def rgb(self, size: Size | None = None) -> np.ndarray:
        return resized(self.pixels, size)


class ArrayVideo(Video):
    decoder = "frames in memory"

    def __init__(self, frames: np.ndarray, fps: float) -> None:
        self.pixels, self._fps = np.asarray(frames), fps
        dtype, shape = self.pixels.dtype, self.pixels.shape
        if dtype != np.uint8 or len(shape) != 4 or shape[3] != 3 or 0 in shape:
            raise TatsError(f"frames must be uint8 RGB [L, H, W, 3]; got {dtype} {list(shape)}.")
        require_range("fps", fps, 0.001, 100_000)
        check_size(shape[2], shape[1])

    def expected_seconds(self) -> np.ndarray:
        return np.arange(len(self.pixels)) / self._fps

    def frames(self) -> Iterator[Frame]:
        return (ArrayFrame(rgb, number / self._fps) for number, rgb in enumerate(self.pixels))

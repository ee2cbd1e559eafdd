"""Frames that need no video decoder: a folder of images, or an array."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from PIL import Image, ImageOps

from tats.errors import TatsError, VideoError, require_range
from tats.extract.video.frame import FRAME_FOLDER_FPS, Frame, check_duration, check_size, resized
from tats.extract.video.planes import Layout, Size
from tats.sources.folder import numbered_frames


class RgbFrame(ABC):
    """A frame that is RGB from the start."""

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


class ArrayVideo:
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


class _ImageFrame(RgbFrame):
    def __init__(self, path: str, seconds: float) -> None:
        self._path, self.seconds = path, seconds

    def rgb(self, size: Size | None = None) -> np.ndarray:
        try:
            with Image.open(self._path, formats=("JPEG", "PNG", "BMP", "TIFF", "WEBP")) as image:
                check_size(*image.size)
                upright = ImageOps.exif_transpose(image)
                if upright.mode.startswith("I;16"):  # Pillow would clip these to white.
                    upright = Image.fromarray((np.asarray(upright) >> 8).astype(np.uint8))
                return resized(np.asarray(upright.convert("RGB")), size)
        except (OSError, Image.DecompressionBombError) as error:
            raise VideoError(f"its frame {os.path.basename(self._path)} cannot be read: {error}") from error


class FrameFolder:
    decoder = f"pillow {Image.__version__}"

    def __init__(self, path: str) -> None:
        self._paths = [os.path.join(path, name) for name in numbered_frames(os.listdir(path))]

    def expected_seconds(self) -> np.ndarray:
        check_duration(len(self._paths) / FRAME_FOLDER_FPS)
        return np.arange(len(self._paths)) / FRAME_FOLDER_FPS

    def frames(self) -> Iterator[Frame]:
        return (_ImageFrame(path, number / FRAME_FOLDER_FPS) for number, path in enumerate(self._paths))

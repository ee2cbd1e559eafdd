"""What every source of frames offers, and the limits on them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from functools import cached_property
from typing import Protocol

import numpy as np
from PIL import Image

from tats.errors import VideoError
from tats.extract.video.damage import Damage
from tats.extract.video.planes import Layout, Size
from tats.sources.formats import MAX_SECONDS

MAX_SIDE_PIXELS = 8192


class Frame(Protocol):
    """A decoded frame. Converting it to RGB costs more than decoding, so that waits until asked."""

    @property
    def seconds(self) -> float: ...

    def rgb(self, size: Size | None = None) -> np.ndarray:
        """uint8 [H, W, 3], upright, at its own size or averaged down to `size`."""

    def layout(self, size: Size | None) -> Layout:
        """The cheapest in which to send it, at its own size or about the upright `size`."""

    def copy_into(self, row: np.ndarray, layout: Layout) -> None:
        """`layout` is that of the video's first frame."""


class Video(ABC):
    decoder: str

    @cached_property
    def damage(self) -> Damage:
        return Damage()

    def corrections(self) -> list[str]:
        """How its frames differ from a plain decoding of its bytes. Known once `expected_seconds` has been asked."""
        return []

    def corrections_text(self) -> str | None:
        return ", ".join(self.corrections()) or None

    @abstractmethod
    def expected_seconds(self) -> np.ndarray:
        """The time of each frame from the first, found without decoding. The count may be off."""

    @abstractmethod
    def frames(self) -> Iterator[Frame]: ...


def resized(rgb: np.ndarray, size: Size | None) -> np.ndarray:
    """Antialiased bilinear, as torchvision and transformers resize."""
    if size is None or size == rgb.shape[1::-1]:
        return rgb
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        raise VideoError(f"its frames are {width} x {height}; scale them to {MAX_SIDE_PIXELS} pixels a side or less")


def check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise VideoError(f"it lasts {seconds / 3600:.1f} hours; cut it into parts of at most {MAX_SECONDS // 3600}")

"""Recordings kept as images: a folder of numbered frames, or one file of many pages."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate

import numpy as np
from PIL import Image, ImageOps, ImageSequence

from tats.errors import VideoError
from tats.extract.video.frame import Frame, Video, check_duration, check_size, resized
from tats.extract.video.levels import FULL_RANGE, SAMPLED_FRAMES, Levels, levels_of
from tats.extract.video.pictures import RgbFrame
from tats.extract.video.planes import Size
from tats.sources.formats import ASSUMED_FPS, IMAGE_FORMATS, is_stack
from tats.sources.frame_names import frame_names

_DESCRIPTION_TAG = 270
_OTHER_AXES = re.compile(r'channels=(?!1\b)\d|Size[CZ]="(?!1")\d+".*SizeT="(?!1")|slices=\d+\nframes=')
"""How ImageJ and OME say that a file's pages are not only times."""
_SECONDS_IN = {"sec": 1.0, "s": 1.0, "ms": 0.001, "msec": 0.001, "min": 60.0}


@contextmanager
def _opened(path: str) -> Iterator[Image.Image]:
    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            check_size(*image.size)
            yield image
    except (OSError, EOFError, ValueError, Image.DecompressionBombError) as error:
        raise VideoError(f"the image {os.path.basename(path)} cannot be read: {error}") from error


def _pixels(path: str, image: Image.Image, page: int) -> np.ndarray:
    """Upright: uint8 RGB, or grey or RGB of more bits."""
    image.seek(page)
    check_size(*image.size)
    if image.mode.startswith(("I", "F")):
        deep = np.asarray(ImageOps.exif_transpose(image))
        return deep.astype(np.uint16) if image.format in ("PNG", "PPM") and image.mode == "I" else deep
    if image.format in ("PNG", "TIFF") and ";16" in str(getattr(image, "tile", ())):
        import cv2  # Pillow would keep only the high byte of each colour.

        flags = cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH
        found, pages = cv2.imdecodemulti(np.memmap(path, mode="r"), flags, range=(page, page + 1))
        if not found:
            raise OSError("its 16-bit colours are in a form that OpenCV does not read")
        return np.asarray(pages[0][..., ::-1])
    return np.asarray(ImageOps.exif_transpose(image).convert("RGB"))


def _frame_pixels(path: str) -> np.ndarray:
    if is_stack(path):
        raise VideoError(f"its frame {os.path.basename(path)} is a whole recording; move it out of the folder")
    with _opened(path) as image:
        return _pixels(path, image, 0)


@dataclass(frozen=True)
class _ImageFrame(RgbFrame):
    read: Callable[[], np.ndarray]
    levels: Levels
    seconds: float

    def rgb(self, size: Size | None = None) -> np.ndarray:
        pixels = self.read()
        return resized(pixels if pixels.dtype == np.uint8 else self.levels.rgb(pixels), size)


def _levels(read: Callable[[int], np.ndarray], count: int) -> Levels:
    if read(0).dtype == np.uint8:
        return FULL_RANGE
    return levels_of(map(read, np.unique(np.linspace(0, count - 1, SAMPLED_FRAMES).astype(int)).tolist()))


class FrameFolder(Video):
    """Where numbers are missing the frame before is held, so that later frames keep their times and annotations."""

    decoder = f"pillow {Image.__version__}"

    def __init__(self, path: str, fps: float | None = None) -> None:
        self._fps, self._frames = fps or ASSUMED_FPS, frame_names(os.listdir(path))
        shown = np.repeat(self._frames.names, np.diff([*self._frames.places, self._frames.places[-1] + 1]))
        self._paths = [os.path.join(path, name) for name in shown.tolist()]

    @cached_property
    def _levels(self) -> Levels:
        return _levels(lambda number: _frame_pixels(self._paths[number]), len(self._paths))

    def corrections(self) -> list[str]:
        made = {"gaps": self._frames.missing, "levels": self._levels != FULL_RANGE}
        return [name for name, needed in (made | {f"{self._fps:g} fps": self._fps != ASSUMED_FPS}).items() if needed]

    def expected_seconds(self) -> np.ndarray:
        check_duration(len(self._paths) / self._fps)
        return np.arange(len(self._paths)) / self._fps

    def frames(self) -> Iterator[Frame]:
        for number, path in enumerate(self._paths):
            yield _ImageFrame(partial(_frame_pixels, path), self._levels, number / self._fps)


class ImageStack(Video):
    """A TIFF of many pages, or an animated PNG or WebP."""

    decoder = FrameFolder.decoder

    def __init__(self, path: str, fps: float | None = None) -> None:
        self._path, self._fps = path, fps

    def corrections(self) -> list[str]:
        return ["stack", *([f"{self._fps:g} fps"] if self._fps else [])]

    @cached_property
    def _seconds(self) -> list[float]:
        with _opened(self._path) as image:
            if image.format == "TIFF":
                lengths = [self._page_seconds(image)] * getattr(image, "n_frames", 1)
            else:
                lengths = [_shown_seconds(page) for page in ImageSequence.Iterator(image)]
        check_duration(sum(lengths))
        return [round(seconds, 9) for seconds in accumulate(lengths[:-1], initial=0.0)]

    def _page_seconds(self, image: Image.Image) -> float:
        description = str(image.getexif().get(_DESCRIPTION_TAG, ""))
        if _OTHER_AXES.search(description):
            raise VideoError("its pages are channels or depths as well as times; save one series to a file")
        stated = dict(re.findall(r"^(finterval|tunit|fps)=(.+)$", description, re.MULTILINE))
        interval = float(stated.get("finterval", 0)) * _SECONDS_IN.get(stated.get("tunit", "sec"), 0)
        return 1 / self._fps if self._fps else interval or 1 / (float(stated.get("fps", 0)) or ASSUMED_FPS)

    def expected_seconds(self) -> np.ndarray:
        return np.array(self._seconds)

    def frames(self) -> Iterator[Frame]:
        with _opened(self._path) as image:
            read = partial(_pixels, self._path, image)
            levels = _levels(read, len(self._seconds))
            for page, seconds in enumerate(self._seconds):
                yield _ImageFrame(partial(read, page), levels, seconds)


def _shown_seconds(page: Image.Image) -> float:
    page.load()  # WebP tells only then.
    return float(page.info.get("duration", 0)) / 1000 or 1 / ASSUMED_FPS

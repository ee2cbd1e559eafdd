"""Decodes a video in order and upright. Nothing here seeks or believes a header's frame count."""

import os
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol, cast

import av
import av.container
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter
from PIL import Image, ImageOps

from tats.errors import TatsError, VideoError, require_range
from tats.extract.video.planes import Layout, Size, Turn, Yuv
from tats.extract.video.truncation import missing_bytes
from tats.sources.folder import numbered_frames

MAX_SIDE_PIXELS = 8192
MAX_SECONDS = 6 * 3600
FRAME_FOLDER_FPS = 25
_PLANAR = ("yuv420p", "yuvj420p")
# By FFmpeg's number for the colour space. It takes an unspecified one, 2, for BT.601.
_LUMA_SHARES = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114)}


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


class Video(Protocol):
    decoder: str

    def expected_seconds(self) -> np.ndarray:
        """The time of each frame from the first, found without decoding. The count may be off."""

    def frames(self) -> Iterator[Frame]: ...


def resized(rgb: np.ndarray, size: Size | None) -> np.ndarray:
    """Antialiased bilinear, as torchvision and transformers resize."""
    if size is None or size == rgb.shape[1::-1]:
        return rgb
    return np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        raise VideoError(f"its frames are {width} x {height}; scale them to {MAX_SIDE_PIXELS} pixels a side or less")


def _check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise VideoError(f"it lasts {seconds / 3600:.1f} hours; cut it into parts of at most {MAX_SECONDS // 3600}")


class _CodedFrame:
    def __init__(self, frame: av.VideoFrame, seconds: float, scalers: dict[Size, VideoReformatter]) -> None:
        self._frame, self.seconds, self._scalers = frame, seconds, scalers

    def _turn(self) -> Turn:
        # The display matrix sends (x, y) to (a x + c y, b x + d y): a turn, a mirror or both.
        matrix = self._frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        return Turn(True, b < 0, c < 0) if abs(b) > abs(a) else Turn(False, d < 0, a < 0)

    def _reformatted(self, size: Size, pixel_format: str) -> av.VideoFrame:
        frame = self._frame
        if (size, pixel_format) == ((frame.width, frame.height), frame.format.name):
            return frame
        method = "AREA" if size[0] * size[1] < frame.width * frame.height else "BILINEAR"
        scaler = self._scalers[size]  # Reused: setting one up is slow.
        return scaler.reformat(frame, *size, pixel_format, interpolation=method, threads=1)

    def rgb(self, size: Size | None = None) -> np.ndarray:
        turn = self._turn()
        coded_size = turn.of(size) if size else (self._frame.width, self._frame.height)
        pixels = self._reformatted(coded_size, "rgb24").to_ndarray()
        pixels = pixels.swapaxes(0, 1) if turn.transposed else pixels
        return np.ascontiguousarray(pixels[:: -1 if turn.rows_reversed else 1, :: -1 if turn.columns_reversed else 1])

    def layout(self, size: Size | None) -> Layout:
        frame, turn = self._frame, self._turn()
        width, height = turn.of(size) if size else (frame.width, frame.height)
        # At an odd height FFmpeg interpolates chroma, and the device would not.
        if frame.format.name not in _PLANAR or frame.colorspace not in _LUMA_SHARES or height % 2:
            return Layout((width, height), None, turn)
        full_range = frame.format.name == "yuvj420p" or frame.color_range == ColorRange.JPEG
        return Layout((width, height), Yuv(*_LUMA_SHARES[frame.colorspace], full_range), turn)

    def copy_into(self, row: np.ndarray, layout: Layout) -> None:
        own = self._frame.format.name
        frame = self._reformatted(layout.size, (own if own in _PLANAR else _PLANAR[0]) if layout.yuv else "rgb24")
        start = 0
        for plane, (rows, row_bytes) in zip(frame.planes, layout.plane_shapes, strict=True):
            padded = np.frombuffer(cast(bytes, plane), np.uint8).reshape(rows, -1)[:: 1 if plane.line_size > 0 else -1]
            row[start : start + rows * row_bytes].reshape(rows, row_bytes)[:] = padded[:, :row_bytes]
            start += rows * row_bytes


class VideoFile:
    decoder = f"av {av.__version__}, libavcodec {av.library_versions['libavcodec'][0]}"

    def __init__(self, path: str, threads: int = 1) -> None:
        self.path, self._threads = path, threads

    @contextmanager
    def _open(self) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
        # The path is a file whatever it looks like, and a playlist inside it may reach no network.
        options = {"protocol_whitelist": "file"}
        try:
            with av.open(f"file:{self.path}", metadata_errors="ignore", container_options=options) as container:
                cover = av.stream.Disposition.attached_pic
                streams = [stream for stream in container.streams.video if not stream.disposition & cover]
                if not streams:
                    raise VideoError("it has no video stream")
                if streams[0].codec_context is None:
                    raise VideoError("its codec is not supported; convert it to H.264")
                check_size(streams[0].width, streams[0].height)
                yield container, streams[0]
        except av.FFmpegError as error:
            raise VideoError(f"it is damaged, truncated or not a video: {error.strerror}") from error

    def expected_seconds(self) -> np.ndarray:
        with self._open() as (container, stream):
            if lacking := missing_bytes(self.path, container.format.name):
                raise VideoError(f"it is truncated: its last {lacking:,} bytes are missing; download or copy it again")
            _check_duration((container.duration or 0) / av.time_base)
            step = 1 / float(stream.guessed_rate or FRAME_FOLDER_FPS)
            times: list[float] = []
            cut_short = False
            for packet in container.demux(stream):
                if packet.size and not packet.is_discard:
                    stamp = packet.dts if packet.pts is None else packet.pts
                    times.append(len(times) * step if stamp is None else float(stamp * packet.time_base))
                    cut_short = packet.is_corrupt
                    _check_duration(times[-1] - times[0])
            if not times:
                raise VideoError("it has no frames")
            if cut_short:
                raise VideoError("it is truncated in the middle of a frame; download or copy it again")
            return np.sort(times) - min(times)

    def frames(self) -> Iterator[Frame]:
        with self._open() as (container, stream):
            stream.codec_context.thread_count = self._threads
            stream.codec_context.thread_type = "AUTO"
            step = 1 / float(stream.guessed_rate or FRAME_FOLDER_FPS)
            scalers: dict[Size, VideoReformatter] = defaultdict(VideoReformatter)
            for number, frame in enumerate(container.decode(stream)):
                check_size(frame.width, frame.height)
                yield _CodedFrame(frame, number * step if frame.pts is None else frame.time, scalers)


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
        _check_duration(len(self._paths) / FRAME_FOLDER_FPS)
        return np.arange(len(self._paths)) / FRAME_FOLDER_FPS

    def frames(self) -> Iterator[Frame]:
        return (_ImageFrame(path, number / FRAME_FOLDER_FPS) for number, path in enumerate(self._paths))


def open_video(path: str, threads: int = 1) -> Video:
    return FrameFolder(path) if os.path.isdir(path) else VideoFile(path, threads)

"""Decodes a video in order and upright. Nothing here seeks or believes a header's frame count."""

import os
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol

import av
import av.container
import numpy as np
from av.video.reformatter import VideoReformatter
from PIL import Image, ImageOps

from tats.errors import VideoError
from tats.extract.truncation import missing_bytes
from tats.sources.folder import numbered_frames

MAX_SIDE_PIXELS = 8192
MAX_SECONDS = 6 * 3600
FRAME_FOLDER_FPS = 25
Size = tuple[int, int]
"""(width, height)."""


class Frame(Protocol):
    """A decoded frame. Converting it to RGB costs more than decoding, so that waits until asked."""

    @property
    def seconds(self) -> float: ...

    def rgb(self, size: Size | None = None) -> np.ndarray:
        """uint8 [H, W, 3], upright, at its own size or averaged down to `size`."""


class Video(Protocol):
    decoder: str

    def expected_seconds(self) -> np.ndarray:
        """The time of each frame from the first, found without decoding. The count may be off."""

    def frames(self) -> Iterator[Frame]: ...


def resized(rgb: np.ndarray, size: Size | None) -> np.ndarray:
    """Antialiased bilinear, as torchvision and transformers resize."""
    return rgb if size is None else np.asarray(Image.fromarray(rgb).resize(size, Image.Resampling.BILINEAR))


def check_size(width: int, height: int) -> None:
    if max(width, height) > MAX_SIDE_PIXELS:
        raise VideoError(f"its frames are {width} x {height}; scale them to {MAX_SIDE_PIXELS} pixels a side or less")


def _check_duration(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise VideoError(f"it lasts {seconds / 3600:.1f} hours; cut it into parts of at most {MAX_SECONDS // 3600}")


class _CodedFrame:
    def __init__(self, frame: av.VideoFrame, seconds: float, scalers: dict[Size | None, VideoReformatter]) -> None:
        self._frame, self.seconds, self._scalers = frame, seconds, scalers

    def rgb(self, size: Size | None = None) -> np.ndarray:
        matrix = self._frame.side_data.get("DISPLAYMATRIX")
        a, b, _, c, d = (1, 0, 0, 0, 1) if matrix is None else np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
        sideways = abs(b) > abs(a)
        width, height = (None, None) if size is None else size[::-1] if sideways else size
        scaler = self._scalers[size]  # Reused: setting one up is slow.
        method = "BILINEAR" if size is None or size[0] * size[1] > self._frame.width * self._frame.height else "AREA"
        pixels = scaler.reformat(self._frame, width, height, "rgb24", interpolation=method, threads=1).to_ndarray()
        # The display matrix sends (x, y) to (a x + c y, b x + d y): a turn, a mirror or both.
        if sideways:
            pixels, a, d = pixels.swapaxes(0, 1), c, b
        return np.ascontiguousarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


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
            scalers: dict[Size | None, VideoReformatter] = defaultdict(VideoReformatter)
            for number, frame in enumerate(container.decode(stream)):
                check_size(frame.width, frame.height)
                yield _CodedFrame(frame, number * step if frame.pts is None else frame.time, scalers)


class _ImageFrame:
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

"""Decodes a video file in order and upright. Nothing here seeks or believes a header's frame count."""

import os
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from fractions import Fraction
from typing import Any, cast

import av
import av.container
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from tats.errors import VideoError
from tats.extract.video.frame import FRAME_FOLDER_FPS, Frame, Video, check_duration, check_size
from tats.extract.video.pictures import FrameFolder
from tats.extract.video.planes import Layout, Size, Turn, Yuv
from tats.extract.video.truncation import missing_bytes

_KEPT_SECONDS, _KEPT_BYTES = 60, 16 << 20
_PLANAR = ("yuv420p", "yuvj420p")
# By FFmpeg's number for the colour space. It takes an unspecified one, 2, for BT.601.
_LUMA_SHARES = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114)}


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


@contextmanager
def _opened(path: str) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    # The path is a file whatever it looks like, and a playlist inside it may reach no network.
    options = {"protocol_whitelist": "file"}
    try:
        with av.open(f"file:{path}", metadata_errors="ignore", container_options=options) as container:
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


def _packet_seconds(packets: Iterable[av.Packet], stream: av.VideoStream) -> np.ndarray:
    step, tick = 1 / float(stream.guessed_rate or FRAME_FOLDER_FPS), stream.time_base or Fraction(1)
    times: list[float] = []
    cut_short = False
    for packet in packets:
        if packet.size and not packet.is_discard:
            stamp = packet.dts if packet.pts is None else packet.pts
            times.append(len(times) * step if stamp is None else stamp * tick.numerator / tick.denominator)
            cut_short = packet.is_corrupt
            check_duration(times[-1] - times[0])
    if not times:
        raise VideoError("it has no frames")
    if cut_short:
        raise VideoError("it is truncated in the middle of a frame; download or copy it again")
    return np.sort(times) - min(times)


def _decoded(packets: Iterable[av.Packet], stream: av.VideoStream, threads: int) -> Iterator[Frame]:
    stream.codec_context.thread_count = threads
    stream.codec_context.thread_type = "AUTO"
    step = 1 / float(stream.guessed_rate or FRAME_FOLDER_FPS)
    scalers: dict[Size, VideoReformatter] = defaultdict(VideoReformatter)
    for number, frame in enumerate(frame for packet in packets for frame in stream.decode(packet)):
        check_size(frame.width, frame.height)
        yield _CodedFrame(frame, number * step if frame.pts is None else frame.time, scalers)


def _times_then_frames(path: str, threads: int) -> Iterator[Any]:
    """Opening a file decodes a frame or more, so a small one is opened once and its packets are kept."""
    with _opened(path) as (container, stream):
        if lacking := missing_bytes(path, container.format.name):
            raise VideoError(f"it is truncated: its last {lacking:,} bytes are missing; download or copy it again")
        check_duration((container.duration or 0) / av.time_base)
        packets: Iterable[av.Packet] = container.demux(stream)
        small = 0 < (container.duration or 0) <= _KEPT_SECONDS * av.time_base and os.path.getsize(path) <= _KEPT_BYTES
        packets = list(packets) if small else packets
        yield _packet_seconds(packets, stream)
        yield from _decoded(packets, stream, threads) if small else _frames(path, threads)


def _frames(path: str, threads: int) -> Iterator[Frame]:
    with _opened(path) as (container, stream):
        yield from _decoded(container.demux(stream), stream, threads)


class VideoFile:
    decoder = f"av {av.__version__}, libavcodec {av.library_versions['libavcodec'][0]}"

    def __init__(self, path: str, threads: int = 1) -> None:
        self.path, self._threads = path, threads
        self._next_pass: Iterator[Any] | None = None

    def expected_seconds(self) -> np.ndarray:
        self._next_pass = _times_then_frames(self.path, self._threads)
        return np.asarray(next(self._next_pass))

    def frames(self) -> Iterator[Frame]:
        frames, self._next_pass = self._next_pass, None
        return frames or _frames(self.path, self._threads)


def open_video(path: str, threads: int = 1) -> Video:
    return FrameFolder(path) if os.path.isdir(path) else VideoFile(path, threads)

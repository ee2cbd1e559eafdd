"""A frame as FFmpeg decoded it, and as a player would show it: upright, in its shape and in ordinary tones."""

import threading
from collections import defaultdict
from dataclasses import dataclass, field
from fractions import Fraction
from functools import lru_cache
from typing import cast

import av
import av.filter
import numpy as np
from av.video.reformatter import ColorRange, VideoReformatter

from tats.errors import VideoError
from tats.extract.video.frame import check_size, resized
from tats.extract.video.levels import FULL_RANGE, Levels
from tats.extract.video.planes import Layout, Size, Turn, Yuv

_PLANAR = ("yuv420p", "yuvj420p")
# By FFmpeg's number for the colour space. It takes an unspecified one, 2, for BT.601.
_LUMA_SHARES = {1: (0.2126, 0.0722), 2: (0.299, 0.114), 5: (0.299, 0.114), 6: (0.299, 0.114)}
_YCGCO, _PQ, _HLG = 8, 16, 18
_SQUARE_WITHIN = 0.01
"""Scaling a video leaves ratios such as 1281:1280, which nobody could see."""
_filtering = threading.Lock()


@dataclass(frozen=True)
class Look:
    """What showing a stream's frames takes, beyond decoding them."""

    pixel_aspect: float = 1
    levels: Levels = FULL_RANGE
    scalers: dict[Size, VideoReformatter] = field(default_factory=lambda: defaultdict(VideoReformatter))
    """Reused: setting one up is slow."""


def pixel_aspect(stream: av.VideoStream) -> float:
    aspect = float(stream.sample_aspect_ratio or 1)
    return aspect if abs(aspect - 1) > _SQUARE_WITHIN else 1


def is_hdr(colours: av.VideoFrame | av.VideoCodecContext) -> bool:
    return colours.color_trc in (_PQ, _HLG)


def has_measurements(stream: av.VideoStream) -> bool:
    """Ten bits of colour are ordinary video. More, or as many of grey, are usually a sensor's values."""
    if (pixels := stream.cctx.format) is None or is_hdr(stream.cctx):
        return False
    return pixels.components[0].bits > (8 if len(pixels.components) == 1 else 10)


def deep_pixels(frame: av.VideoFrame) -> np.ndarray:
    return frame.to_ndarray(format="gray16le" if len(frame.format.components) == 1 else "rgb48le")


@lru_cache(maxsize=16)
def _colour_graph(coded: Size, pixel_format: str, tags: tuple[int, ...], size: Size, hdr: bool) -> av.filter.Graph:
    """Kept from video to video: FFmpeg takes a second to tabulate a change of tones."""
    scale = "{}:{}:flags=area".format(*size)
    if hdr:  # The perceptual intent, with no word on the peak, would turn white grey.
        steps = [("scale", f"{scale}:out_transfer=bt709:out_primaries=bt709:intent=relative_colorimetric")]
    else:
        steps = [("colorspace", "all=bt709:itrc=bt709:iprimaries=bt709:fast=1"), ("scale", scale)]
    graph = av.filter.Graph()
    graph.threads = 1
    source = graph.add_buffer(
        width=coded[0], height=coded[1], format=av.VideoFormat(pixel_format), time_base=Fraction(1)
    )
    graph.link_nodes(source, *(graph.add(*step) for step in [*steps, ("format", "rgb24")]), graph.add("buffersink"))
    graph.configure()
    return graph


class CodedFrame:
    def __init__(self, frame: av.VideoFrame, seconds: float, look: Look) -> None:
        self._frame, self.seconds, self._look = frame, seconds, look
        self._size = max(1, round(frame.width * look.pixel_aspect)), frame.height
        check_size(*self._size)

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
        return self._look.scalers[size].reformat(frame, *size, pixel_format, interpolation=method, threads=1)

    def _coded_rgb(self, size: Size) -> np.ndarray:
        frame = self._frame
        try:
            if self._look.levels != FULL_RANGE:
                return resized(self._look.levels.rgb(deep_pixels(frame)), size)
            if not is_hdr(frame) and frame.colorspace != _YCGCO:
                return self._reformatted(size, "rgb24").to_ndarray()
            tags = frame.colorspace, frame.color_range, frame.color_trc, frame.color_primaries
            with _filtering:
                graph = _colour_graph((frame.width, frame.height), frame.format.name, tags, size, is_hdr(frame))
                graph.push(frame)
                return cast(av.VideoFrame, graph.pull()).to_ndarray()
        except av.FFmpegError as error:
            raise VideoError(f"FFmpeg cannot convert its colours ({error.strerror}); convert it to H.264") from error

    def rgb(self, size: Size | None = None) -> np.ndarray:
        turn = self._turn()
        pixels = self._coded_rgb(turn.of(size) if size else self._size)
        pixels = pixels.swapaxes(0, 1) if turn.transposed else pixels
        return np.ascontiguousarray(pixels[:: -1 if turn.rows_reversed else 1, :: -1 if turn.columns_reversed else 1])

    def layout(self, size: Size | None) -> Layout:
        frame, turn = self._frame, self._turn()
        width, height = turn.of(size) if size else self._size
        # At an odd height FFmpeg interpolates chroma, and the device would not.
        if frame.format.name not in _PLANAR or frame.colorspace not in _LUMA_SHARES or is_hdr(frame) or height % 2:
            return Layout((width, height), None, turn)
        full_range = frame.format.name == "yuvj420p" or frame.color_range == ColorRange.JPEG
        return Layout((width, height), Yuv(*_LUMA_SHARES[frame.colorspace], full_range), turn)

    def copy_into(self, row: np.ndarray, layout: Layout) -> None:
        if not layout.yuv:
            row.reshape(*layout.size[::-1], 3)[:] = self._coded_rgb(layout.size)
            return
        own = self._frame.format.name
        frame, start = self._reformatted(layout.size, own if own in _PLANAR else _PLANAR[0]), 0
        for plane, (rows, row_bytes) in zip(frame.planes, layout.plane_shapes, strict=True):
            padded = np.frombuffer(cast(bytes, plane), np.uint8).reshape(rows, -1)[:: 1 if plane.line_size > 0 else -1]
            row[start : start + rows * row_bytes].reshape(rows, row_bytes)[:] = padded[:, :row_bytes]
            start += rows * row_bytes

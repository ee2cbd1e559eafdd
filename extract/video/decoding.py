"""Decodes a video file in order. Nothing here seeks or believes a header's frame count."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from itertools import chain, islice
from typing import Any, cast

import av
import av.container
import numpy as np

from tats.errors import VideoError
from tats.extract.video.clock import Clock
from tats.extract.video.coded_frame import CodedFrame, Look, deep_pixels, has_measurements, is_hdr, pixel_aspect
from tats.extract.video.frame import Frame, Video, check_duration, check_size
from tats.extract.video.levels import FULL_RANGE, SAMPLED_FRAMES, Levels, levels_of
from tats.extract.video.truncation import missing_bytes
from tats.sources.formats import open_container, picture_streams

_KEPT_SECONDS, _KEPT_BYTES = 60, 16 << 20
_COPY_AGAIN = "download or copy it again"


@contextmanager
def _opened(path: str) -> Iterator[tuple[av.container.InputContainer, av.VideoStream]]:
    """With the stream that FFmpeg's player would pick."""
    try:
        with open_container(path) as container:
            if not (streams := picture_streams(container)):
                raise VideoError("it has no video stream")
            best = container.streams.best("video")
            stream = next((one for one in streams if best and one.index == best.index), streams[0])
            if stream.cctx is None:
                raise VideoError("its codec is not supported; convert it to H.264")
            check_size(stream.cctx.width, stream.cctx.height)
            yield container, stream
    except av.FFmpegError as error:
        raise VideoError(f"it is damaged, truncated or not a video: {error.strerror}") from error


def _stamp(packet: av.Packet) -> int | None:
    return packet.dts if packet.pts is None else packet.pts


class VideoFile(Video):
    decoder = f"av {av.__version__}, libavcodec {av.library_versions['libavcodec'][0]}"

    def __init__(self, path: str, threads: int = 1) -> None:
        self.path, self._threads = path, threads
        self._next_pass: Iterator[Any] | None = None
        self._corrections: list[str] = []
        self._first_seconds = 0.0

    def expected_seconds(self) -> np.ndarray:
        self._next_pass = self._times_then_frames()
        return np.asarray(next(self._next_pass))

    def corrections(self) -> list[str]:
        return self._corrections

    def frames(self) -> Iterator[Frame]:
        frames, self._next_pass = self._next_pass, None
        return frames or self._frames()

    def _times_then_frames(self) -> Iterator[Any]:
        """Opening a file decodes a frame or more, so a small one is opened once and its packets are kept."""
        with _opened(self.path) as (container, stream):
            if lacking := missing_bytes(self.path, container.format.name):
                self.damage.cut_off = f"it is truncated: its last {lacking:,} bytes are missing; {_COPY_AGAIN}"
            clock, declared_seconds = Clock(stream), (container.duration or 0) / av.time_base
            if not clock.may_break:
                check_duration(declared_seconds)
            small = 0 < declared_seconds <= _KEPT_SECONDS and os.path.getsize(self.path) <= _KEPT_BYTES
            packets = clock.mended(self._packets(stream))
            kept = list(packets) if small else None
            seconds = self._packet_seconds(packets if kept is None else kept, clock)
            made = {
                "stream": stream.index != picture_streams(container)[0].index,
                "aspect": pixel_aspect(stream) != 1,
                "tones": is_hdr(stream.cctx),
                "levels": self._look(stream).levels != FULL_RANGE,
                "clock": clock.breaks > 0,
            }
            self._corrections = [name for name, needed in made.items() if needed]
            yield seconds
            yield from self._frames() if kept is None else self._decoded(kept, stream, clock)

    def _packets(self, stream: av.VideoStream) -> Iterator[av.Packet]:
        cut_short = False
        try:
            for packet in cast(av.container.InputContainer, stream.container).demux(stream):
                if packet.size:
                    cut_short = packet.is_corrupt
                    yield packet
        except av.FFmpegError as error:
            self.damage.cut_off = self.damage.cut_off or f"it is damaged or truncated ({error.strerror}); {_COPY_AGAIN}"
        if cut_short:
            self.damage.cut_off = self.damage.cut_off or f"it is truncated in the middle of a frame; {_COPY_AGAIN}"

    def _packet_seconds(self, packets: Iterable[av.Packet], clock: Clock) -> np.ndarray:
        times: list[float] = []
        for packet in packets:
            if not packet.is_discard:
                times.append(clock.seconds(_stamp(packet), len(times)))
                check_duration(times[-1] - times[0])
        if not times:
            raise VideoError(self.damage.cut_off or "it has no frames")
        self._first_seconds = min(times)
        return np.sort(times) - self._first_seconds

    def _look(self, stream: av.VideoStream) -> Look:
        return Look(pixel_aspect(stream), self._levels if has_measurements(stream) else FULL_RANGE)

    @cached_property
    def _levels(self) -> Levels:
        """From key frames spread over the whole file."""

        def samples(stream: av.VideoStream) -> Iterator[np.ndarray]:
            kept, stride = [], 1
            for number, packet in enumerate(packet for packet in self._packets(stream) if packet.is_keyframe):
                kept += [packet] if number % stride == 0 else []
                if len(kept) == 2 * SAMPLED_FRAMES:
                    kept, stride = kept[::2], 2 * stride
            for last in (*kept, None):
                with suppress(av.FFmpegError):
                    yield from map(deep_pixels, stream.decode(last))

        with _opened(self.path) as (_, stream):
            return levels_of(samples(stream))

    def _frames(self) -> Iterator[Frame]:
        with _opened(self.path) as (_, stream):
            clock = Clock(stream)
            yield from self._decoded(clock.mended(self._packets(stream)), stream, clock)

    def _decoded(self, packets: Iterable[av.Packet], stream: av.VideoStream, clock: Clock) -> Iterator[Frame]:
        stream.cctx.thread_count = self._threads
        stream.cctx.thread_type = "AUTO"
        look, count = self._look(stream), 0
        try:
            for frame in self._surviving(packets, stream, clock):
                yield CodedFrame(frame, clock.seconds(frame.pts, count) - self._first_seconds, look)
                count += 1
        except av.FFmpegError:
            if self._threads == 1:
                raise
            self._threads = 1  # Several report a bad packet late, and drop good frames with it.
            yield from islice(self._frames(), count, None)

    def _surviving(self, packets: Iterable[av.Packet], stream: av.VideoStream, clock: Clock) -> Iterator[av.VideoFrame]:
        after_loss, seconds = False, 0.0
        for number, packet in enumerate(chain(packets, [None])):
            if packet is not None:
                seconds = clock.seconds(_stamp(packet), number) - self._first_seconds
                if after_loss := after_loss and not packet.is_keyframe:
                    self.damage.blemished_seconds.add(seconds)
            try:
                yield from stream.decode(packet)
            except av.FFmpegError:
                if self._threads > 1:
                    raise
                after_loss = True
                self.damage.lost_seconds.add(seconds)
                self.damage.blemished_seconds.discard(seconds)

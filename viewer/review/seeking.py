"""The picture at any time of a recording, on the clock that its features have.

Browsers play few of the codecs that labs record in, and each has its own idea of a file's time. So frames are decoded
here, from the key frame before, and playing is asking for later and later ones.
"""

import threading
from bisect import bisect_right
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from time import monotonic

import av
import numpy as np

from tats.errors import VideoError
from tats.extract.moments.pacing import with_times
from tats.extract.video.clock import Clock
from tats.extract.video.coded_frame import CodedFrame
from tats.extract.video.decoding import VideoFile, _opened, _stamp
from tats.extract.video.frame import Frame
from tats.extract.video.opening import open_video
from tats.pictures.footage import scaled
from tats.runtime.hardware import core_count

_LONGEST_PIXELS, _PATIENCE_SECONDS, _NEAR_SECONDS, _SAME_SECONDS = 960, 0.2, 0.5, 1e-3
_FILLER_BYTES = 8
"""AVI fills in for frames with packets this small, and may call them key frames."""
Timed = Generator[tuple[Frame, float], None, None]


@dataclass(frozen=True)
class Picture:
    rgb: np.ndarray
    exact: bool
    """False if decoding has not got there yet. Asking again goes on from this one."""
    seconds: float
    before: float
    after: float
    """The times of this frame and of its neighbours."""


@dataclass(frozen=True)
class _Key:
    number: int
    """Among the packets."""
    stamp: int | None
    position: int | None
    """In bytes."""


class _SeekingFile(VideoFile):
    def index(self) -> np.ndarray:
        """Reads every packet and decodes none. Gives each frame's time."""
        self._keys, self._shown = list[_Key](), list[bool]()

        def noted(packets: Iterator[av.Packet]) -> Iterator[av.Packet]:
            for number, packet in enumerate(packets):
                if (packet.is_keyframe and packet.size > _FILLER_BYTES) or not number:
                    self._keys.append(_Key(number, _stamp(packet), packet.pos))
                self._shown.append(not packet.is_discard)
                yield packet

        with _opened(self.path) as (container, stream):
            clock = Clock(stream)
            packets = enumerate(clock.mended(noted(self._packets(stream))))
            times = np.array([clock.seconds(_stamp(packet), number) for number, packet in packets])
            in_avi = container.format.name == "avi"
            self._by_bytes = clock.may_break or not any(key.stamp is not None for key in self._keys)
        if not any(self._shown):
            raise VideoError("it has no frames")
        self._times = times - times[self._shown].min()
        # Where packets have times only in the order of decoding, frames are told apart by counting them all.
        self._stamped = bool((np.diff(times) < 0).any()) and not in_avi
        self._key_seconds = np.maximum.accumulate(self._times[[key.number for key in self._keys]]).tolist()
        return np.sort(self._times[self._shown])

    def key_before(self, seconds: float) -> int:
        return max(0, bisect_right(self._key_seconds, seconds + _SAME_SECONDS) - 1)

    def frames_towards(self, seconds: float) -> Iterator[Frame]:
        """From the key frame before. Until that time is near, frames that no other needs are left out."""
        with _opened(self.path) as (_, stream):
            stream.cctx.thread_count, stream.cctx.thread_type = self._threads, "AUTO"
            look = self._look(stream)
            for number, packet in chain(self._packets_from(self.key_before(seconds), stream), [(-1, None)]):
                if packet is not None:
                    packet.pts = number  # The decoder hands it on to the packet's frame.
                    far = self._stamped and self._times[number] < seconds - _NEAR_SECONDS
                    stream.cctx.skip_frame = "NONREF" if far else "DEFAULT"
                with suppress(av.FFmpegError):  # A damaged frame is passed over.
                    for frame in stream.decode(packet):
                        yield CodedFrame(frame, float(self._times[number if frame.pts is None else frame.pts]), look)

    def _packets_from(self, place: int, stream: av.VideoStream) -> Iterator[tuple[int, av.Packet]]:
        """Containers land only near where they are sent, so the key frame is known by its place in the file."""
        key, container = self._keys[place], stream.container
        assert isinstance(container, av.container.InputContainer)
        for aim in (self._keys[place - back] for back in (0, 1, 4) if place > back and key.position is not None):
            with suppress(av.FFmpegError):
                if self._by_bytes:
                    container.seek(aim.position or 0, unsupported_byte_offset=True)
                else:
                    container.seek(aim.stamp or 0, stream=stream)
                packets = self._packets(stream)
                first = next((one for one in packets if (one.pos or 0) >= (key.position or 0)), None)
                if first is not None and first.pos == key.position and first.is_keyframe:
                    yield from zip(range(key.number, len(self._times)), chain([first], packets), strict=False)
                    return
        with _opened(self.path) as (_, afresh):
            numbered = zip(range(len(self._times)), self._packets(afresh), strict=False)
            yield from (one for one in numbered if one[0] >= key.number)


class Seeker:
    """Its methods raise VideoError, and may be called from any thread."""

    def __init__(self, path: str, fps: float | None = None) -> None:
        video = open_video(path, fps=fps)
        self._video = _SeekingFile(path, min(core_count(), 8)) if isinstance(video, VideoFile) else video
        self._times = self._video.index() if isinstance(self._video, _SeekingFile) else video.expected_seconds()
        last = float(self._times[-1])
        self.seconds = last + (last - float(self._times[-2]) if len(self._times) > 1 else 0.1)
        self._lock = threading.Lock()
        self._frames: Timed | None = None
        self._held: tuple[Frame, float] | None = None
        self._aim, self._size = 0.0, (0, 0)

    def rest(self) -> None:
        """Lets go of the file and the decoder, until the next picture."""
        with self._lock:
            self._frames = self._held = None

    def picture(self, seconds: float) -> Picture:
        with self._lock:
            began, wanted = monotonic(), float(self._times[self._number(seconds)])
            if not self._frames or not self._leads_to(wanted):
                self._frames, self._held, self._aim = self._frames_towards(wanted), None, wanted
            exact = True
            while exact and (not self._held or self._held[1] < wanted - _SAME_SECONDS):
                if (later := next(self._frames, None)) is None:
                    break
                self._held = later
                exact = later[1] >= wanted - _SAME_SECONDS or monotonic() - began < _PATIENCE_SECONDS
            if not self._held:
                raise VideoError(f"no frame can be decoded at {seconds:.1f} s")
            if not all(self._size):
                size = self._held[0].rgb().shape[1::-1]
                self._size = scaled((size[0], size[1]), min(_LONGEST_PIXELS, max(size)))
            around = self._times[(self._number(wanted) + np.array([-1, 1])).clip(0, len(self._times) - 1)]
            return Picture(self._held[0].rgb(self._size), exact, wanted, *around.tolist())

    def _number(self, seconds: float) -> int:
        return max(0, int(np.searchsorted(self._times, seconds + _SAME_SECONDS, "right")) - 1)

    def _leads_to(self, wanted: float) -> bool:
        """Whether decoding on is right, and quicker than seeking."""
        if not self._held or wanted < max(self._held[1], self._aim - _NEAR_SECONDS) - _SAME_SECONDS:
            return False
        if not isinstance(self._video, _SeekingFile) or wanted - self._held[1] < _NEAR_SECONDS:
            return True
        return self._video.key_before(wanted) == self._video.key_before(self._held[1])

    def _frames_towards(self, seconds: float) -> Timed:
        if isinstance(self._video, _SeekingFile):
            yield from with_times(self._video.frames_towards(seconds))
        else:  # Images are read only when they are shown.
            yield from (
                (frame, frame.seconds) for frame in self._video.frames() if frame.seconds >= seconds - _SAME_SECONDS
            )

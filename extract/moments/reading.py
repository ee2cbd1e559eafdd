"""Reads a recording's stretches in a child process, so that a decoder that hangs or crashes costs only that one."""

from collections.abc import Iterator
from dataclasses import dataclass

from tats.errors import VideoError
from tats.extract.engine.child import Child, Handler
from tats.extract.engine.watchdog import Watchdog
from tats.extract.moments.pacing import STRETCH_MOMENTS, Pacer, Steps, with_times
from tats.extract.settings import Execution
from tats.extract.video.opening import open_video
from tats.runtime.hardware import core_count
from tats.sources import fingerprint


@dataclass(frozen=True)
class Extent:
    seconds: float
    loss: str | None = None
    """What damage to the file has cost it."""


def stretch_reader() -> Child:
    """Ask it for (path, fps, side). It gives the expected Extent, the Steps of each stretch, and the true Extent."""
    return Child("reader", _handler, 1, Execution.stall_seconds)


def _handler() -> Handler:
    return _read


def _read(request: tuple[str, float | None, int], watchdog: Watchdog) -> Iterator[Steps | Extent]:
    path, fps, side = request
    if not (before := fingerprint.stat_of(path)).size_bytes:
        raise VideoError("the file is empty")
    video, pacer, count = open_video(path, min(core_count(), 4), fps), Pacer(side, STRETCH_MOMENTS), 0
    yield Extent(float(video.expected_seconds()[-1]))
    for frame, seconds in with_times(video.frames()):
        watchdog.alive()
        count += 1
        yield from pacer.push(frame, seconds)
    if not count:
        raise VideoError("none of its frames can be decoded")
    yield from pacer.finish()
    if fingerprint.stat_of(path).mtime_ns != before.mtime_ns:
        raise VideoError("the file changed while it was read")
    yield Extent(pacer.end_seconds, video.damage.loss(None, None, count) or video.damage.cut_off)

"""`watch`: events from live video, as they happen."""

import os
import queue
import threading
from collections.abc import Generator, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import count
from time import monotonic
from typing import Any

from tats.errors import TatsError, VideoError, require_range, some
from tats.extract.moments.pacing import MOMENTS_A_SECOND, Pacer, Steps, with_times
from tats.extract.video.live import Finished, LiveVideo
from tats.extract.video.opening import open_video
from tats.predict.fitting import describing_for
from tats.predict.labelling import loaded
from tats.predict.recognizer import Recognizer
from tats.predict.timeline.live import Stream
from tats.runtime.durable import Location
from tats.runtime.hardware import core_count, torch_threads
from tats.runtime.progress import note
from tats.sources.clips import printable
from tats.sources.exchange import Event

_WAITING_MOMENTS, _LONGEST_GAP_SECONDS, _QUIET_SECONDS, _RETRY_SECONDS = 4, 10, 3, 1


@dataclass(frozen=True)
class _Moment:
    steps: Steps
    number: int
    """Since the last break."""


@dataclass(frozen=True)
class _Break:
    """What was going on ends here."""

    end_seconds: float
    again_seconds: float = 0
    final: bool = False
    error: BaseException | None = None


class _Feed:
    """Decodes in a thread of its own, so that a source never waits for the model unless it can."""

    def __init__(self, source: str, side: int, wait_seconds: float, progress: bool) -> None:
        self._source, self._live, self._side = source, LiveVideo.named(source), side
        self._wait_seconds, self._progress = wait_seconds, progress
        self.name = self._live.name if self._live else printable(source)
        self.items: queue.Queue[_Moment | _Break] = queue.Queue(_WAITING_MOMENTS)
        self.stopping = threading.Event()
        self._origin: float | None = None
        """When the first frame came."""
        self._start_seconds = self._last_frame = 0.0
        self._pacer, self._numbers = Pacer(side, 1), count()

    @property
    def _end_seconds(self) -> float:
        return self._start_seconds + self._pacer.end_seconds

    def run(self) -> None:
        error: BaseException | None = None
        try:
            if self._live:
                self._follow(self._live)
            else:
                self._take(with_times(open_video(os.path.abspath(self._source)).frames()))
        except VideoError as cause:
            error = TatsError(f"{self.name} cannot be watched: {cause}.")
        except BaseException as cause:
            error = cause
        self._flush()
        self._put(_Break(self._end_seconds, final=True, error=error))

    def _follow(self, live: LiveVideo) -> None:
        ended_well = False
        while not self.stopping.is_set():
            before, problem = self._last_frame, None
            try:
                self._take((frame, frame.seconds) for frame in live.frames())
            except Finished:
                if self._origin is not None:
                    return
            except VideoError as error:
                problem = error
            if self._origin is None or not live.returns:
                raise problem or VideoError("it ended before its first frame")
            if self._last_frame > before:
                self._restart(self._end_seconds)
                why = f"has stopped ({problem})" if problem else "has ended"
                note(f"{self.name} {why}. Waiting up to {self._wait_seconds:g} s for it.", show=self._progress)
                ended_well = problem is None
            if monotonic() - self._last_frame > self._wait_seconds:
                if ended_well:
                    return
                raise VideoError(f"it did not return within {self._wait_seconds:g} s (see --wait)")
            self.stopping.wait(_RETRY_SECONDS)

    def _take(self, frames: Iterator[tuple[Any, float]]) -> None:
        zero = None
        for frame, seconds in frames:
            if self.stopping.is_set():
                return
            self._last_frame = monotonic()
            if zero is None and self._origin is not None:
                self._restart(max(self._end_seconds, self._last_frame - self._origin))
                note(f"{self.name} is back, at {self._start_seconds:.1f} s.", show=self._progress)
            elif zero is not None and (gap := seconds - zero - self._pacer.end_seconds) > _LONGEST_GAP_SECONDS:
                self._restart(self._end_seconds + gap)
                zero = None
            zero, self._origin = seconds if zero is None else zero, self._origin or self._last_frame
            for steps in self._pacer.push(frame, seconds - zero):
                # What comes faster than it plays is a recording, and can wait. Otherwise the oldest gives way.
                if self._live and self.items.full() and self._end_seconds < self._last_frame - self._origin + 1:
                    with suppress(queue.Empty):
                        self.items.get_nowait()
                self._put(_Moment(steps, next(self._numbers)))

    def _flush(self) -> None:
        for steps in self._pacer.finish():
            self._put(_Moment(steps, next(self._numbers)))

    def _restart(self, again_seconds: float) -> None:
        self._flush()
        self._put(_Break(self._end_seconds, again_seconds))
        self._pacer, self._start_seconds, self._numbers = Pacer(self._side, 1), again_seconds, count()
        while not self.items.empty() and not self.stopping.wait(0.01):  # Only moments may be dropped.
            pass

    def _put(self, item: _Moment | _Break) -> None:
        while not self.stopping.is_set():
            with suppress(queue.Full):
                return self.items.put(item, timeout=0.1)


def watch(
    source: Location | int,
    model: Location | Recognizer,
    *,
    min_score: float = 0,
    wait: float = 60,
    progress: bool = False,
    **options: Any,
) -> Generator[Event, None, None]:
    """`source` is a camera's number, a file, "-" for standard input, or an address.

    A camera or an address that stops has `wait` seconds to return. `options` are backbone and device.
    """
    require_range("--min-score", min_score, 0, 1)
    require_range("--wait", wait, 0, 10**9)
    recognizer = loaded(model, [], **options)
    describing = describing_for(recognizer.knowledge)
    feed = _Feed(str(source), describing.side, wait, progress)
    stream = Stream(recognizer.scorer, describing, video=feed.name)
    note(f"Watching {feed.name} for {some(recognizer.scorer.classes, 12)}. Ctrl-C stops.", show=progress)
    threading.Thread(target=feed.run, daemon=True).start()
    try:
        with torch_threads(min(core_count() - 1, 4)):  # One core decodes.
            yield from (event for event in _told(feed, stream, progress) if (event.score or 0) >= min_score)
    finally:
        feed.stopping.set()


def _told(feed: _Feed, stream: Stream, progress: bool) -> Iterator[Event]:
    dropped, due, said_at, quiet = 0, 0, -float("inf"), False
    try:
        while True:
            try:
                item = feed.items.get(timeout=_QUIET_SECONDS)
            except queue.Empty:
                note(f"No frames from {feed.name} for {_QUIET_SECONDS} s.", show=progress and not quiet)
                quiet = True
                continue
            if isinstance(item, _Moment):
                missed, due, quiet = item.number - due, item.number + 1, False
                dropped += missed
                if missed and monotonic() - said_at > 10:
                    note(f"Falling behind: dropped {dropped / MOMENTS_A_SECOND:g} s of frames so far.", show=progress)
                    said_at = monotonic()
                yield from stream.take(item.steps, missed)
                continue
            due = 0
            yield from stream.interrupt(item.end_seconds, item.again_seconds)
            if item.error:
                raise item.error
            if item.final:
                return
    except KeyboardInterrupt:
        yield from stream.interrupt(float("inf"))
    finally:
        note(f"Dropped {dropped / MOMENTS_A_SECOND:g} s of frames in all.", show=progress and dropped > 0)

"""Videos in, features out. Reader processes decode, and worker threads run the stages on the device.

Bounded queues between them keep memory flat and let the slower side set the pace.
"""

from __future__ import annotations

import queue
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, Self, TypeVar

from tats.extract.engine.reader import Reader
from tats.extract.settings import Execution
from tats.extract.stage import ClipJob, Extracted, Stage
from tats.extract.video.reading import MOST_SHARING_CLIPS, Footage
from tats.runtime.hardware import core_count, pick_device

if TYPE_CHECKING:
    from tats.extract.engine.runner import Runner

Videos = Sequence[Sequence[ClipJob]]
"""The wanted clips, grouped by the video that they are cut from."""
Item = TypeVar("Item")

_MOST_READERS, _MOST_CPU_WORKERS, _CUDA_WORKERS = 32, 8, 3
_BATCH_CLIPS = {"cpu": 1, "mps": 8, "cuda": 64}
_BATCH_BYTES_PER_CLIP = 8 << 20
"""Large frames fill a batch sooner."""
_FILLING_SECONDS = 0.5
"""A small batch costs the host as much as a full one, so a worker waits this long for more."""
_POLL_SECONDS = 0.05


class _Stopped(Exception):
    pass


class Pipeline:
    """Enter it, then iterate: there is one result for each clip, in any order."""

    def __init__(
        self, stages: Sequence[Stage], videos: Videos, decoder: str, execution: Execution, workers_on_host: int = 1
    ) -> None:
        self._stages, self._videos, self._decoder, self._execution = stages, videos, decoder, execution
        self._cores = max(1, core_count() // workers_on_host)
        self._unread: queue.SimpleQueue[Sequence[ClipJob]] = queue.SimpleQueue()
        for clips in videos:
            self._unread.put(clips)
        # None comes last. Each reader holds one more piece, and each worker a batch.
        self._read: queue.Queue[Footage | None] = queue.Queue(maxsize=min(self._cores, _MOST_READERS))
        self._finished: queue.Queue[Sequence[Extracted]] = queue.Queue(maxsize=8)
        self._stopping, self._filling = threading.Event(), threading.Lock()
        self._errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []
        self._interrupts: list[Callable[[], None]] = []
        self._restore_threads: Callable[[], None] = lambda: None

    def __enter__(self) -> Self:
        try:
            self._start_readers()
            self._start_workers()  # The readers are already at work while torch and the models load.
        except BaseException:
            self.__exit__()
            raise
        return self

    def __iter__(self) -> Iterator[Extracted]:
        remaining = sum(map(len, self._videos))
        while remaining:
            try:
                results = self._get(self._finished)
            except _Stopped:
                raise self._errors[0] from None
            remaining -= len(results)
            yield from results

    def __exit__(self, *_: object) -> None:
        self._stopping.set()
        for thread in self._threads:
            while thread.is_alive():
                self._interrupt()
                thread.join(_POLL_SECONDS)
        self._interrupt()
        self._restore_threads()

    def _interrupt(self) -> None:
        for interrupt in self._interrupts:
            interrupt()

    def _start_readers(self) -> None:
        count = min(self._cores, len(self._videos), _MOST_READERS)
        for _ in range(count):
            reader = Reader(self._stages, self._decoder, min(self._cores // count, 4), self._execution.stall_seconds)
            self._interrupts.append(reader.interrupt)
            self._spawn(self._read_videos, reader)
        self._spawn(self._announce_end, list(self._threads))

    def _start_workers(self) -> None:
        import torch

        from tats.extract.engine.runner import Runner

        device = pick_device(self._execution.device)
        lacking = {name for clips in self._videos for clip in clips for name in clip.generations}
        places = {n for n, stage in enumerate(self._stages) if any(one.name in lacking for one in stage.feature_sets)}
        runner = Runner(self._stages, places, device, self._execution.stall_seconds)
        self._interrupts.append(runner.interrupt)
        # A clip to each core beats all cores on one clip: no core waits for one that a reader is using.
        pieces = sum(-(-len(clips) // MOST_SHARING_CLIPS) for clips in self._videos)
        counts = {"cpu": min(self._cores, pieces, _MOST_CPU_WORKERS), "cuda": _CUDA_WORKERS}
        count, threads_before = counts.get(device.type, 1), torch.get_num_threads()  # MPS is not thread-safe.
        self._restore_threads = lambda: torch.set_num_threads(threads_before)
        torch.set_num_threads(max(1, self._cores // max(1, count)) if device.type == "cpu" else 1)
        for _ in range(count):
            self._spawn(self._work, runner, self._execution.batch_size or _BATCH_CLIPS.get(device.type, 1))

    def _spawn(self, work: Callable[..., None], *args: object) -> None:
        def run() -> None:
            try:
                work(*args)
            except _Stopped:
                pass
            except BaseException as error:
                self._errors.append(error)
                self._stopping.set()

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def _get(self, source: queue.Queue[Item]) -> Item:
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                return source.get(timeout=_POLL_SECONDS)
        raise _Stopped

    def _put(self, target: queue.Queue[Item], item: Item) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Full):
                return target.put(item, timeout=_POLL_SECONDS)
        raise _Stopped

    def _read_videos(self, reader: Reader) -> None:
        try:
            with suppress(queue.Empty):
                while True:
                    for reply in reader.read(self._unread.get_nowait()):
                        if isinstance(reply, Footage):
                            self._put(self._read, reply)
                        else:
                            self._put(self._finished, [reply])
        finally:
            reader.close()

    def _announce_end(self, readers: Sequence[threading.Thread]) -> None:
        for thread in readers:
            thread.join()
        self._put(self._read, None)

    def _work(self, runner: Runner, batch_clips: int) -> None:
        while batch := self._next_batch(batch_clips):
            self._put(self._finished, runner.run(batch))

    def _next_batch(self, batch_clips: int) -> list[Footage]:
        """Empty once everything has been read."""
        batch: list[Footage] = []
        clips = size_bytes = 0
        with self._filling, suppress(queue.Empty):
            footage, deadline = self._get(self._read), time.monotonic() + _FILLING_SECONDS
            while footage:
                batch.append(footage)
                clips, size_bytes = clips + len(footage.takes), size_bytes + footage.size_bytes
                if clips >= batch_clips or size_bytes >= batch_clips * _BATCH_BYTES_PER_CLIP:
                    return batch
                footage = self._read.get(timeout=max(0, deadline - time.monotonic()))
            self._read.put(None)  # For the other workers.
        return batch

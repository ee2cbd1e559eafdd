"""The unit of extraction: some videos in, committed segments out. Every way of running calls `run_task`.

Readers decode and track, embedders run the backbone, and the calling thread writes. Bounded queues between
them keep memory flat and let the slowest stage set the pace.
"""

from __future__ import annotations

import queue
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tats.extract.checkpoint import Checkpoint
from tats.extract.key_frames import FrameModel, FrameStage
from tats.extract.reader_process import ReaderProcess, ReaderSetup
from tats.extract.reading import Reading, Wanted
from tats.extract.settings import Execution, Settings
from tats.extract.trackers import holds_a_model
from tats.hardware import core_count, pick_device
from tats.sources.clips import printable
from tats.store import index
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.segment import Entry, commit
from tats.store.statistics import track_statistics

if TYPE_CHECKING:
    from tats.extract.backbone import Backbone

_GPU_BATCH_CLIPS = 16
_MERGE_EVERY_CLIPS = 32_768
_MOST_READERS = 32
_MOST_CPU_EMBEDDERS = 8
_MOST_WAITING_WINDOWS = 4
"""A window's key frames can take 100 MB."""


@dataclass(frozen=True)
class Task:
    store: str
    feature_sets: tuple[FeatureSet, ...]
    settings: Settings
    execution: Execution
    checkpoint: Checkpoint | None
    """None where no tokens are wanted."""
    videos: Sequence[Sequence[Wanted]]
    """The wanted clips, grouped by the video that they are cut from."""
    frame_stage: FrameStage | None = None
    workers_on_host: int = 1

    @property
    def clip_count(self) -> int:
        return sum(len(clips) for clips in self.videos)


@dataclass
class Outcome:
    extracted: int = 0
    written_bytes: int = 0
    failed: dict[str, str] = field(default_factory=dict)

    def add(self, other: Outcome) -> None:
        self.extracted += other.extracted
        self.written_bytes += other.written_bytes
        self.failed |= other.failed


def run_task(task: Task, on_clip: Callable[[], object] = lambda: None) -> Outcome:
    outcome = Outcome()
    pending: list[Reading] = []
    pipeline = _Pipeline(task)
    try:
        pipeline.start()
        for count in range(1, task.clip_count + 1):
            pending.append(pipeline.next_finished())
            on_clip()
            if len(pending) == task.execution.segment_clips:
                full, pending = pending, []
                outcome.add(write_readings(task, full))
            if count % _MERGE_EVERY_CLIPS == 0:
                merge_indexes(task)  # So that the store of a killed job still opens quickly.
    finally:
        pipeline.stop()
        outcome.add(write_readings(task, pending))  # After Ctrl-C too: finished work is kept.
    return outcome


def merge_indexes(task: Task) -> None:
    for features in task.feature_sets:
        index.read_table(Files(task.store), features.index, index.FEATURE_SCHEMA, merge=True)


def write_readings(task: Task, readings: Sequence[Reading]) -> Outcome:
    failed = {reading.wanted.source.id: printable(reading.error) for reading in readings if reading.error}
    written_bytes = 0
    for features in task.feature_sets:
        entries = []
        for reading in readings:
            if generation := reading.wanted.generations.get(features.kind):
                clip_id = reading.wanted.source.id
                key = {"id": clip_id, "generation": generation}
                if clip_id in failed:
                    entries.append(Entry(key | {"error": failed[clip_id]}))
                else:
                    arrays = reading.arrays[features.kind]
                    statistics = track_statistics(arrays) if features.kind == "tracks" else {}
                    entries.append(Entry(key | reading.columns | statistics, arrays))
        written_bytes += commit(Files(task.store), features, entries)
    return Outcome(len(readings) - len(failed), written_bytes, failed)


class _Stopped(Exception):
    pass


class _Pipeline:
    def __init__(self, task: Task) -> None:
        self._task = task
        self._cores = max(1, core_count() // task.workers_on_host)
        self._videos: queue.SimpleQueue[Sequence[Wanted]] = queue.SimpleQueue()
        for clips in task.videos:
            self._videos.put(clips)
        waiting = _MOST_WAITING_WINDOWS if task.frame_stage else max(64, 2 * (task.execution.batch_size or 0))
        self._read: queue.Queue[Reading] = queue.Queue(maxsize=waiting)
        self._finished: queue.Queue[Reading] = queue.Queue(maxsize=max(64, task.execution.segment_clips))
        self._stopping = threading.Event()
        self._errors: list[BaseException] = []
        self._threads: list[threading.Thread] = []
        self._readers: list[ReaderProcess] = []
        self._restore_threads: Callable[[], None] = lambda: None

    def start(self) -> None:
        task = self._task
        count = min(self._cores, len(task.videos), _MOST_READERS)
        threads = min(self._cores // count, 4)
        if holds_a_model(task.settings.tracker):
            count, threads = 1, self._cores  # Each reader would load its own copy onto the device.
        setup = ReaderSetup(
            task.settings, task.execution, threads, task.frame_stage.key_frames if task.frame_stage else None
        )
        self._readers = [ReaderProcess(setup) for _ in range(count)]
        for reader in self._readers:
            self._spawn(self._read_videos, reader)
        # The readers are already at work while torch and the model load.
        if kinds := {kind for clips in task.videos for clip in clips for kind in clip.generations} - {"tracks"}:
            self._start_embedders(kinds)

    def _start_embedders(self, kinds: set[str]) -> None:
        import torch

        from tats.extract.backbone import load_backbone

        task, device = self._task, pick_device(self._task.execution.device)
        checkpoint = task.checkpoint if "tokens" in kinds else None
        backbone = load_backbone(checkpoint, device, task.settings.precision) if checkpoint else None
        frame_model = task.frame_stage.load(device) if task.frame_stage and kinds != {"tokens"} else None
        if device.type == "cpu":
            # A clip to each core beats all cores on one clip: no core waits for one that a reader is using.
            count, batch_clips = min(self._cores, task.clip_count, _MOST_CPU_EMBEDDERS), 1
        else:
            # With two, one fills its batch while the GPU works on the other's. MPS is not thread-safe.
            count, batch_clips = 2 if device.type == "cuda" else 1, _GPU_BATCH_CLIPS
        threads_before = torch.get_num_threads()
        self._restore_threads = lambda: torch.set_num_threads(threads_before)
        torch.set_num_threads(max(1, self._cores // count) if device.type == "cpu" else 1)
        for _ in range(count):
            self._spawn(self._embed, backbone, frame_model, task.execution.batch_size or batch_clips)

    def next_finished(self) -> Reading:
        try:
            return self._get(self._finished)
        except _Stopped:
            raise self._errors[0] from None

    def stop(self) -> None:
        self._stopping.set()
        for thread in self._threads:
            while thread.is_alive():
                for reader in self._readers:
                    reader.interrupt()
                thread.join(0.05)
        self._restore_threads()

    def _spawn(self, stage: Callable[..., None], *args: object) -> None:
        def run() -> None:
            try:
                stage(*args)
            except _Stopped:
                pass
            except BaseException as error:
                self._errors.append(error)
                self._stopping.set()

        self._threads.append(threading.Thread(target=run, daemon=True))
        self._threads[-1].start()

    def _get(self, source: queue.Queue[Reading]) -> Reading:
        while not self._stopping.is_set():
            with suppress(queue.Empty):
                return source.get(timeout=0.05)
        raise _Stopped

    def _put(self, target: queue.Queue[Reading], reading: Reading) -> None:
        while not self._stopping.is_set():
            with suppress(queue.Full):
                return target.put(reading, timeout=0.05)
        raise _Stopped

    def _read_videos(self, reader: ReaderProcess) -> None:
        try:
            with suppress(queue.Empty):
                while True:
                    for reading in reader.read(self._videos.get_nowait()):
                        done = reading.pixels is None and reading.key_pixels is None
                        self._put(self._finished if done else self._read, reading)
        finally:
            reader.close()

    def _embed(self, backbone: Backbone | None, frame_model: FrameModel | None, batch_clips: int) -> None:
        while True:
            batch = [self._get(self._read)]
            with suppress(queue.Empty):
                while len(batch) < batch_clips:
                    batch.append(self._read.get_nowait())
            sampled = [reading.pixels for reading in batch if reading.pixels is not None]
            tokens = iter(backbone.embed(sampled) if backbone and sampled else ())
            for reading in batch:
                made: dict[str, dict[str, np.ndarray]] = {}
                if backbone and reading.pixels is not None:
                    made, model = {"tokens": next(tokens)}, backbone.describe()
                if frame_model and reading.key_pixels is not None:
                    made, model = made | frame_model.run(reading.key_pixels), frame_model.describe()
                self._put(self._finished, _completed(reading, made, model))


def _completed(reading: Reading, made: dict[str, dict[str, np.ndarray]], model: str) -> Reading:
    floats = (array for arrays in made.values() for array in arrays.values() if array.dtype.kind == "f")
    if not all(np.isfinite(array).all() for array in floats):
        return Reading(reading.wanted, "the model's output is not finite; try --precision float32")
    arrays = {kind: read | made.get(kind, {}) for kind, read in reading.arrays.items()}
    return Reading(
        reading.wanted, None, reading.columns | {"made_with": f"{reading.columns['made_with']}, {model}"}, arrays
    )

"""The unit of extraction: some videos in, committed segments out. Every way of running calls `run_task`."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

from tats.extract.engine.pipeline import Pipeline, Videos
from tats.extract.settings import Execution
from tats.extract.stage import Extracted, Stage, feature_sets_of
from tats.runtime.hardware import core_count
from tats.sources.clips import printable
from tats.store import index
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.segment import Entry, commit

_MERGE_EVERY_CLIPS = 32_768
_MOST_WRITERS = 4


@dataclass(frozen=True)
class Task:
    store: str
    stages: Sequence[Stage]
    videos: Videos
    decoder: str
    execution: Execution
    workers_on_host: int = 1

    @property
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        return feature_sets_of(self.stages)

    @property
    def clip_count(self) -> int:
        return sum(len(clips) for clips in self.videos)


@dataclass
class Outcome:
    extracted: int = 0
    written_bytes: int = 0
    failed: dict[str, str] = field(default_factory=dict)
    losses: dict[str, str] = field(default_factory=dict)

    def add(self, other: Outcome) -> None:
        self.extracted += other.extracted
        self.written_bytes += other.written_bytes
        self.failed |= other.failed
        self.losses |= other.losses


def run_task(task: Task, on_clip: Callable[[], object] = lambda: None) -> Outcome:
    outcome = Outcome()
    pending: list[Extracted] = []
    writing: deque[Future[Outcome]] = deque()
    writer_count = max(1, min(core_count() // 2, _MOST_WRITERS))
    with ThreadPoolExecutor(writer_count) as writers:
        try:
            with Pipeline(task.stages, task.videos, task.decoder, task.execution, task.workers_on_host) as results:
                for count, result in enumerate(results, 1):
                    pending.append(result)
                    on_clip()
                    if len(pending) == task.execution.segment_clips:
                        full, pending = pending, []
                        writing.append(writers.submit(write_results, task, full))
                    while writing and (writing[0].done() or len(writing) > writer_count):
                        outcome.add(writing.popleft().result())
                    if count % _MERGE_EVERY_CLIPS == 0:
                        merge_indexes(task)  # So that the store of a killed job still opens quickly.
        finally:
            outcome.add(write_results(task, pending))  # After Ctrl-C too: finished work is kept.
    for written in writing:
        outcome.add(written.result())
    return outcome


def merge_indexes(task: Task) -> None:
    for features in task.feature_sets:
        index.read_table(Files(task.store), features.index, index.FEATURE_SCHEMA, merge=True)


def write_results(task: Task, results: Sequence[Extracted]) -> Outcome:
    failed = {result.job.source.id: printable(result.error) for result in results if result.error}
    written_bytes = 0
    for features in task.feature_sets:
        name, entries = features.name, []
        for result in results:
            if generation := result.job.generations.get(name):
                clip_id = result.job.source.id
                entry = Entry({"error": failed[clip_id]}) if clip_id in failed else result.entries[name]
                entries.append(Entry({**entry.columns, "id": clip_id, "generation": generation}, entry.arrays))
        written_bytes += commit(Files(task.store), features, entries)
    losses = {result.job.source.id: result.loss for result in results if result.loss}
    return Outcome(len(results) - len(failed), written_bytes, failed, losses)

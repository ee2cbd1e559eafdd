"""Runs tasks on Dask: a local cluster on loopback, or one that already exists."""

import logging
import os
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from typing import Any

import dask
from distributed import Client, KilledWorker, Nanny, Scheduler, SpecCluster

from tats.errors import TatsError
from tats.extract.engine.child import MALLOC_SETTINGS
from tats.extract.engine.pipeline import Videos
from tats.extract.engine.task import Outcome, Task, run_task, write_results
from tats.extract.plan import still_wanted
from tats.extract.settings import Execution
from tats.extract.stage import ClipJob, Extracted
from tats.runtime.hardware import pick_device

_MOST_TASK_CLIPS = 1024


@contextmanager
def _connect(execution: Execution) -> Iterator[Client]:
    with ExitStack() as stack:
        target: Any = execution.scheduler or stack.enter_context(local_cluster(execution))
        try:
            client = stack.enter_context(Client(target, timeout=20, set_as_default=False))
        except (OSError, ValueError) as error:
            raise TatsError(f"Cannot reach the scheduler at {target}: {error}. Check the address.") from error
        yield client


def local_cluster(execution: Execution) -> SpecCluster:
    import torch

    gpus: list[str] = []
    if execution.device in ("auto", "cuda") and pick_device(execution.device).type == "cuda":
        visible = os.environ.get("CUDA_VISIBLE_DEVICES")
        gpus = visible.split(",") if visible else [str(number) for number in range(torch.cuda.device_count())]
    # Dask's default would open its dashboard on every interface.
    loopback = {"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    workers = {}
    for number in range(execution.workers or 1):
        environment = {"CUDA_VISIBLE_DEVICES": gpus[number % len(gpus)]} if gpus else {}
        # No memory limit: the model and the decoders cannot be spilled, and the queues are bounded.
        options = {
            **loopback,
            "nthreads": 1,
            "memory_limit": 0,
            "env": environment,
            "silence_logs": logging.ERROR,
        }
        workers[number] = {"cls": Nanny, "options": options}
    # With no second chances, a worker's death comes back at once and is handled below.
    scheduler = {"cls": Scheduler, "options": {**loopback, "port": 0, "allowed_failures": 0}}
    before_spawn = {f"distributed.nanny.pre-spawn-environ.{name}": value for name, value in MALLOC_SETTINGS.items()}
    with dask.config.set(before_spawn):
        return SpecCluster(workers, scheduler, silence_logs=logging.CRITICAL)


def _shares(videos: Videos, clips_each: int) -> Iterator[Videos]:
    share: list[Sequence[ClipJob]] = []
    count = 0
    for clips in videos:
        share.append(clips)
        count += len(clips)
        if count >= clips_each:
            yield share
            share, count = [], 0
    if share:
        yield share


def _work(task: Task) -> Outcome:
    """Dask runs a task again when its worker dies, and part of it may be committed by then."""
    videos = still_wanted(task.store, task.feature_sets, task.videos)
    outcome = run_task(replace(task, videos=videos)) if videos else Outcome()
    outcome.extracted = task.clip_count - len(outcome.failed)
    return outcome


def run_on_cluster(task: Task, on_clips: Callable[[int], object]) -> Outcome:
    outcome = Outcome()
    with _connect(task.execution) as client:
        client.wait_for_workers(1)
        count = max(1, len(client.nthreads()))
        clips_each = min(_MOST_TASK_CLIPS, max(task.execution.segment_clips, task.clip_count // (8 * count)))
        clips_each = min(clips_each, -(-task.clip_count // count))
        waiting = deque((videos, 0) for videos in _shares(task.videos, clips_each))
        running: dict[Any, tuple[Task, int, str]] = {}
        while waiting or running:
            # One task to a worker, however many threads it has: a task fills a device by itself, and a
            # dying worker gets all its tasks blamed.
            workers = list(client.nthreads())
            busy = {worker for _, _, worker in running.values()}
            for worker in [worker for worker in workers if worker not in busy][: len(waiting)]:
                videos, deaths = waiting.popleft()
                sharing = sum(other.rpartition(":")[0] == worker.rpartition(":")[0] for other in workers)
                share = replace(task, videos=videos, workers_on_host=sharing)
                future = client.submit(_work, share, pure=False, workers=[worker], allow_other_workers=True)
                running[future] = (share, deaths, worker)
            time.sleep(0.05)
            for future in [future for future in running if future.done()]:
                share, deaths, _ = running.pop(future)
                try:
                    done = future.result()
                except KilledWorker:
                    # Halve until the video is alone, then give it one more try: the worker may have been preempted.
                    half = len(share.videos) // 2
                    if half or not deaths:
                        waiting += [
                            (part, int(not half)) for part in (share.videos[:half], share.videos[half:]) if part
                        ]
                        continue
                    lost = [Extracted(clip, "its worker died each time it was tried") for clip in share.videos[0]]
                    done = write_results(task, lost)
                except CancelledError as error:
                    raise TatsError("The Dask scheduler went away. Run the same command again to resume.") from error
                outcome.add(done)
                on_clips(share.clip_count)
    return outcome

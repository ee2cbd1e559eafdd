"""What the host and the device each spend on a clip."""

import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import torch

from benchmarks.data.samples import Figures
from benchmarks.speed.left_out import REPLAYING, LeftOut, Replaying
from benchmarks.speed.official import seconds_of
from tats.extract import Execution, Settings
from tats.extract.choice import clip_stages
from tats.extract.engine.reader import read_file
from tats.extract.engine.task import Task, run_task
from tats.extract.engine.watchdog import NO_WATCHDOG
from tats.extract.frames import Batch, Frames
from tats.extract.memory import every_feature
from tats.extract.stage import Stage, feature_sets_of
from tats.extract.video.reading import Footage
from tats.runtime.hardware import core_count
from tats.sources import ClipSource, read_source
from tats.store import layout
from tats.store.files import Files

_DECODED_CLIPS = 40


def _footage(clips: Sequence[ClipSource], stages: Sequence[Stage]) -> list[Footage]:
    replies = (read_file([every_feature(clip, stages)], NO_WATCHDOG, stages, "pyav", 1) for clip in clips)
    return [reply for some in replies for reply in some if isinstance(reply, Footage)]


def _cpu_seconds() -> float:
    """Of this process and the children that have ended."""
    return sum(os.times()[:4])


def _bare_decoding(path: str) -> None:
    with av.open(path) as file:
        file.streams.video[0].codec_context.thread_count = 1
        for _ in file.decode(video=0):
            pass


def host_cost(videos: Path, store: Path) -> Figures:
    """CPU time of the whole engine without the device's work, for clips of one shape and DINOv2-B's tokens."""
    clips, stages, cpu = read_source(videos).clips, clip_stages(Settings()), torch.device("cpu")
    with torch.inference_mode():
        batch = Batch(_footage(clips[:1], stages), cpu)
        for place, stage in enumerate(stages):
            REPLAYING[stage.feature_sets[0].name] = Replaying(stage.load(cpu, 60), Frames(batch, place))
    layout.create(Files(store), feature_sets_of(stages))
    wanted = [[every_feature(clip, stages)] for clip in clips]
    task = Task(str(store), [*map(LeftOut, stages)], wanted, "pyav", Execution(device="cpu"))
    started = _cpu_seconds()
    run_task(task)
    ours, started = (_cpu_seconds() - started) / len(clips), time.process_time()
    sample = [clip.path for clip in clips[: _DECODED_CLIPS * core_count()]]
    with ThreadPoolExecutor(core_count()) as pool:  # On every core too: one is faster while its neighbours idle.
        list(pool.map(_bare_decoding, sample))
    bare = (time.process_time() - started) / len(sample)
    return {"CPU ms a clip: bare decoding": 1e3 * bare, "all host work": 1e3 * ours, "the ratio": ours / bare}


@torch.inference_mode()
def device_cost(videos: Path, backbones: Sequence[str], device: torch.device) -> Figures:
    """Each stage alone, on footage that is already decoded: in batches of 64 on a GPU, and on one core of a CPU."""
    stages, on_cpu, threads = clip_stages(Settings(backbone=backbones)), device.type == "cpu", torch.get_num_threads()
    clips = read_source(videos).clips
    footage = _footage(clips[:: -(-len(clips) // (12 if on_cpu else 64))], stages)
    batches = [Batch([one], device) for one in footage] if on_cpu else [Batch(footage, device)]
    figures = Figures()
    torch.set_num_threads(1)
    for place, (name, stage) in enumerate(zip(["tracker", *backbones], stages, strict=True)):
        model, views = stage.load(device, 60), [Frames(batch, place) for batch in batches]
        model.launch(views[0])
        seconds = min(seconds_of(lambda: [*map(model.launch, views)]) for _ in range(1 if on_cpu else 3))  # noqa: B023
        figures[f"ms a clip on {device.type}: {Path(name).name}"] = 1e3 * seconds / len(footage)
    torch.set_num_threads(threads)
    return figures

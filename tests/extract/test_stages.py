"""Stages work on batches, never wait for the device, and give a clip the same features by every route."""

from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from clips import assert_same_clip, footage_of, moving_square, texture, write
from tats.errors import TatsError
from tats.extract import Settings, clip_from_frames, extract
from tats.extract.choice import clip_stages
from tats.extract.encoders.dinov2 import Dinov2
from tats.extract.engine.runner import Runner
from tats.extract.filters import resized_bytes, weights
from tats.extract.frames import Batch, Frames
from tats.extract.memory import as_clip
from tats.extract.trackers import steps
from tats.extract.video.opening import open_video
from tats.extract.video.pictures import ArrayVideo
from tats.runtime.hardware import _cuda_problem, pick_device
from tats.stad.extraction import query_stage
from tats.store import open_store

CPU = torch.device("cpu")


class Operations(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = Counter()

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        self.counts[str(operation)] += 1
        return operation(*args, **(kwargs or {}))


@pytest.mark.slow
def test_no_stage_waits_for_the_device_or_launches_more_for_more_clips(tmp_path, backbone, encoders, detr, monkeypatch):
    """The meta device holds no values, so anything that would ask a GPU for one raises there."""
    meta = torch.device("meta")
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: nullcontext())  # It has none.
    stages = clip_stages(Settings(backbone=[backbone, *encoders.values()], frames=4, grid=4, precision="float32"))
    stages.append(query_stage({"detector": detr, "short_side": 64, "precision": "float32"})[0])
    (footage,) = footage_of(open_video(str(write(tmp_path / "a.mp4", moving_square(0, (1, 0)), fps=30))), stages)
    with pytest.raises((RuntimeError, NotImplementedError)):
        torch.ones(1, device=meta).nonzero()
    for place, stage in enumerate(stages):
        model, counts = stage.load(meta, 1), []
        for clips in (2, 2, 7):  # The first fills the caches.
            with torch.inference_mode(), Operations() as operations:
                outputs = model.launch(Frames(Batch([footage] * clips, meta), place))
            counts.append(operations.counts)
        assert outputs and counts[1] == counts[2] and counts[1].total() > 20


def test_a_batch_of_unlike_clips_gives_what_each_gives_alone(tmp_path, backbone):
    stages = clip_stages(Settings(backbone=backbone, precision="float32"))
    videos = [
        open_video(str(write(tmp_path / "slow.mp4", moving_square(0, (1, 0), count=60), fps=10))),
        ArrayVideo(moving_square(1, (0, 1), count=5, side=80), 30),
        open_video(str(write(tmp_path / "turned.mp4", moving_square(2, (1, 1), count=30)[:, :64], rotation=90))),
        open_video(str(write(tmp_path / "quick.mp4", moving_square(3, (-1, 0), count=30), fps=30))),
    ]
    footage, runner = [footage_of(video, stages)[0] for video in videos], Runner(stages, {0, 1}, CPU, 1)
    for together, one in zip(runner.run(footage), footage, strict=True):
        got, alone = as_clip(together, stages), as_clip(runner.run([one])[0], stages)
        assert np.abs(got.codes.astype(int) - alone.codes).max() <= 1
        assert (np.abs(got.tracks[:, :256] - alone.tracks[:, :256]).max(axis=(0, 2)) < 0.05).mean() > 0.97
        np.testing.assert_allclose(got.flow[..., 4].sum(axis=1), alone.flow[..., 4].sum(axis=1), rtol=0.02, atol=1e-3)


def test_doing_all_the_work_as_a_gpu_does_gives_what_skipping_it_gives(backbone, monkeypatch):
    frames = moving_square(0, (1, 0), count=30)
    frames[10:20] = frames[10]
    skipping = clip_from_frames(frames, backbone=backbone)
    for module in ("steps", "following"):
        monkeypatch.setattr(f"tats.extract.trackers.{module}.needed", lambda mask: slice(None))
    everything = clip_from_frames(frames, backbone=backbone)
    np.testing.assert_allclose(everything.paths, skipping.paths, atol=0.05)
    assert (everything.path_visible == skipping.path_visible).all()


@pytest.mark.parametrize("kernel", ["bilinear", "bicubic"])
def test_a_gpus_resizing_is_pillows(kernel):
    image = torch.tensor(texture(0, 90, 301)).permute(2, 0, 1)[None]
    narrow = (image.float() @ weights(301, 224, kernel, 1, CPU).T + 0.5).floor().clamp(0, 255)
    got = (weights(90, 224, kernel, 1, CPU) @ narrow + 0.5).floor().clamp(0, 255)
    assert (got != resized_bytes(image, (224, 224), kernel)).float().mean() < 0.005


def test_frames_in_memory_give_the_clip_that_a_store_gives(tmp_path, backbone):
    from PIL import Image

    frames = moving_square(0, (1, 0))
    for number, rgb in enumerate(frames):
        Image.fromarray(rgb).save(tmp_path / f"{number}.png")
    extract(tmp_path, store := tmp_path.with_suffix(".store"), backbone=backbone)
    assert_same_clip(clip_from_frames(frames, fps=25, backbone=backbone), open_store(store)[tmp_path.name])
    with pytest.raises(TatsError, match="uint8 RGB"):
        clip_from_frames(frames / 255, backbone=backbone)


def test_overlapping_windows_share_their_frames_and_still_ones_cost_no_flow(backbone, monkeypatch):
    stages = clip_stages(Settings(backbone=backbone, precision="float32"))
    frames = moving_square(0, (1, 0), count=30)
    frames = np.concatenate([frames, frames[-1:].repeat(13, axis=0)])
    windows = [(first / 10, (first + 22) / 10) for first in range(0, 22, 3)]
    (footage,) = footage_of(ArrayVideo(frames, 10), stages, windows)
    work, measure, encode = Counter(), steps._measure, Dinov2.__call__
    monkeypatch.setattr(steps, "_measure", lambda *images: work.update(pairs=len(images[2])) or measure(*images))
    monkeypatch.setattr(Dinov2, "__call__", lambda self, rgb: work.update(frames=len(rgb)) or encode(self, rgb))
    runner = Runner(stages, {0, 1}, CPU, 1)
    shared = as_clip(runner.run([footage])[3], stages)
    assert sum(map(len, footage.pixels.values())) == 43 and work == {"pairs": 29, "frames": 15}
    alone = as_clip(runner.run(footage_of(ArrayVideo(frames, 10), stages, windows[3:4]))[0], stages)
    np.testing.assert_allclose(shared.paths, alone.paths, atol=0.05)
    assert np.abs(shared.codes.astype(int) - alone.codes).max() <= 1


@pytest.mark.parametrize("error", [torch.OutOfMemoryError(), RuntimeError("MPS backend out of memory (MPS allocated")])
def test_a_device_that_runs_out_of_memory_gets_less_at_once(backbone, monkeypatch, error):
    stages = clip_stages(Settings(backbone=backbone, grid=2, precision="float32"))
    footage = [footage_of(ArrayVideo(moving_square(seed, (1, 0), count=8), 30), stages)[0] for seed in range(3)]
    expected, encode, room = Runner(stages, {0, 1}, CPU, 1).run(footage), Dinov2.__call__, [1]

    def cramped(self, pixels):
        if len(pixels) > room[0]:
            raise error
        return encode(self, pixels)

    monkeypatch.setattr(Dinov2, "__call__", cramped)
    runner = Runner(stages, {0, 1}, CPU, 1)
    for got, wanted in zip(runner.run(footage), expected, strict=True):
        assert np.abs(as_clip(got, stages).codes.astype(int) - as_clip(wanted, stages).codes).max() <= 1
    room[0] = 0
    with pytest.raises(TatsError, match="too little free memory"):
        runner.run(footage)


def test_a_gpu_that_this_torch_cannot_use_is_not_chosen(monkeypatch, capsys):
    def ones(*_, **__):
        raise RuntimeError("The NVIDIA driver on your system is too old.\nPlease update it.")

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    monkeypatch.setattr("tats.runtime.hardware._cuda_problem", _cuda_problem.__wrapped__)
    assert pick_device("auto") == CPU and "whl/cu126`. Using the CPU." in capsys.readouterr().err
    with pytest.raises(TatsError, match=r"too old\. For an older driver or GPU, run `pip install"):
        pick_device("cuda")

"""A GPU gives the CPU's results. These skip without one, and fail instead if TATS_REQUIRE_GPU is set."""

import os

import numpy as np
import pytest
import torch

from benchmarks.accuracy.fidelity import cosine
from clips import footage_of, moving_square, write
from tats.extract import Settings, extract, track_points
from tats.extract.choice import clip_stages
from tats.extract.frames import Batch, Frames
from tats.extract.video.opening import open_video
from tats.stad import extract_queries, train_detector
from tats.stad.extraction import query_stage
from tats.store import open_queries, open_store
from tats.train import evaluate, train
from tats.train.runs.metrics import read_metrics

# A machine with no network can name folders.
BACKBONE = os.environ.get("TATS_TEST_BACKBONE", "dinov2-small")
DETECTOR = os.environ.get("TATS_TEST_DETECTOR", "detr-resnet-50")


@pytest.mark.parametrize(("precision", "least"), [("auto", 0.999), ("float32", 0.9999)])
def test_tokens_pooled_vectors_and_tracks_match_the_cpus(gpu, few, tmp_path, encoders, precision, least):
    write(few / "left/long.mp4", moving_square(0, (-1, 0), count=60)[:, :64], rotation=90)
    backbones = [BACKBONE, *encoders.values()]
    extract(few, tmp_path / "gpu", backbone=backbones, device=gpu, batch_size=3, precision=precision)
    extract(few, tmp_path / "cpu", backbone=backbones, device="cpu", precision="float32")
    on_gpu, on_cpu = open_store(tmp_path / "gpu"), open_store(tmp_path / "cpu")
    for got, expected in ((on_gpu[name], on_cpu[name]) for name in on_cpu.ids):
        assert cosine(got.tokens, expected.tokens).mean() >= least
        assert all(
            cosine(got.pooled[name].vectors, expected.pooled[name].vectors).min() >= least for name in backbones[1:]
        )
        assert (np.abs(got.paths[:, :256] - expected.paths[:, :256]).max(axis=(0, 2)) < 0.5).mean() > 0.95


def test_chosen_points_match_the_cpus(gpu):
    frames, queries = moving_square(0, (1, 0)), [[0, 30, 48], [3, 5, 5]]
    on_gpu, on_cpu = (track_points(frames, queries, device=on)[0] for on in (gpu, "cpu"))
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.1)


def test_no_stage_waits_for_cuda(gpu, few, encoders):
    if gpu != "cuda":
        pytest.skip("only CUDA reports its waits")
    stages = [*clip_stages(Settings(backbone=[BACKBONE, *encoders.values()])), query_stage({"detector": DETECTOR})[0]]
    footage, device = footage_of(open_video(str(few / "left/0.mp4")), stages) * 3, torch.device(gpu)
    models = [stage.load(device, 60) for stage in stages]
    torch.cuda.set_sync_debug_mode("error")
    try:
        with torch.inference_mode():
            assert all(model.launch(Frames(Batch(footage, device), place)) for place, model in enumerate(models))
    finally:
        torch.cuda.set_sync_debug_mode("default")


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_training_and_scoring_match_the_cpus(gpu, store, tmp_path, recipe):
    results = {on: train(store, tmp_path / on, recipe=recipe, episodes=5, device=on) for on in (gpu, "cpu")}
    assert results[gpu].loss == pytest.approx(results["cpu"].loss, rel=0.05)
    on_gpu, on_cpu = (evaluate(store, tmp_path / gpu, device=on).accuracy for on in (gpu, "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=3)


def test_queries_and_the_papers_detector_match_the_cpus(gpu, few, tmp_path):
    extract_queries(few, tmp_path / "gpu", every=3, detector=DETECTOR, keep_encoder=True, device=gpu)
    extract_queries(few, tmp_path / "cpu", every=3, detector=DETECTOR, device="cpu", precision="float32")
    got, expected = (open_queries(tmp_path / name)["left/0.mp4"] for name in ("gpu", "cpu"))
    assert np.corrcoef(got.vectors.ravel(), expected.vectors.ravel())[0, 1] > 0.99
    assert np.abs(got.boxes - expected.boxes).mean() < 0.02
    (tmp_path / "boxes.csv").write_text("video,frame,label,x1,y1,x2,y2\nleft/0,1,a,9,9,50,50\nleft/0,9,a,9,9,50,50\n")
    options = {"root": tmp_path, "recipe": "paper", "shift": "decoder+matched", "train_decoder": True, "steps": 3}
    for on in (gpu, "cpu"):
        train_detector(tmp_path / "gpu", tmp_path / f"run-{on}", device=on, **options)
    on_gpu, on_cpu = (read_metrics(tmp_path / f"run-{on}")[0]["loss"] for on in (gpu, "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.1)

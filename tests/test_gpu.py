"""A GPU gives the CPU's results. These skip without one, and fail instead if TATS_REQUIRE_GPU is set."""

import numpy as np
import pytest

from tats.extract import extract
from tats.stad import extract_queries, train_detector
from tats.store import open_queries, open_store
from tats.train import evaluate, train
from tats.train.metrics_log import read_metrics


def test_tokens_match_the_cpus(gpu, few, tmp_path):
    extract(few, tmp_path / "gpu", backbone="dinov2-small", device=gpu, batch_size=3)
    extract(few, tmp_path / "cpu", backbone="dinov2-small", device="cpu", precision="float32")
    got, expected = open_store(tmp_path / "gpu"), open_store(tmp_path / "cpu")
    for name in expected.ids:
        first, second = got[name].tokens, expected[name].tokens
        lengths = np.linalg.norm(first, axis=-1) * np.linalg.norm(second, axis=-1)
        assert ((first * second).sum(axis=-1) / lengths).mean() >= 0.999


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_training_and_scoring_match_the_cpus(gpu, store, tmp_path, recipe):
    results = {on: train(store, tmp_path / on, recipe=recipe, episodes=5, device=on) for on in (gpu, "cpu")}
    assert results[gpu].loss == pytest.approx(results["cpu"].loss, rel=0.05)
    on_gpu, on_cpu = (evaluate(store, tmp_path / gpu, device=on).accuracy for on in (gpu, "cpu"))
    assert on_gpu == pytest.approx(on_cpu, abs=3)


def test_queries_and_the_papers_detector_match_the_cpus(gpu, few, tmp_path):
    extract_queries(few, tmp_path / "gpu", every=3, keep_encoder=True, device=gpu)
    extract_queries(few, tmp_path / "cpu", every=3, device="cpu", precision="float32")
    got, expected = (open_queries(tmp_path / name)["left/0.mp4"] for name in ("gpu", "cpu"))
    assert np.corrcoef(got.vectors.ravel(), expected.vectors.ravel())[0, 1] > 0.99
    assert np.abs(got.boxes - expected.boxes).mean() < 0.02
    (tmp_path / "boxes.csv").write_text("video,frame,label,x1,y1,x2,y2\nleft/0,1,a,9,9,50,50\nleft/0,9,a,9,9,50,50\n")
    options = {"root": tmp_path, "recipe": "paper", "shift": "decoder+matched", "train_decoder": True, "steps": 3}
    for on in (gpu, "cpu"):
        train_detector(tmp_path / "gpu", tmp_path / f"run-{on}", device=on, **options)
    on_gpu, on_cpu = (read_metrics(tmp_path / f"run-{on}")[0]["loss"] for on in (gpu, "cpu"))
    assert on_gpu == pytest.approx(on_cpu, rel=0.1)

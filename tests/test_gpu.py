"""A GPU gives the CPU's results. These skip without one, and fail instead if TATS_REQUIRE_GPU is set."""

import numpy as np
import pytest

from tats.extract import extract
from tats.store import open_store
from tats.train import evaluate, train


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

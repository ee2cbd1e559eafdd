"""Training and testing from the cache, beside the official procedure; and reading, beside plain file reads."""

import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
import torch

from benchmarks.data.samples import Figures, command_cost, environment_for, stand_in_store
from benchmarks.speed.official import LiveBackbone, episode_clip_seconds, seconds_of
from tats.store import Store, open_store
from tats.train import train
from tats.train.data.episodes import draw_episodes, make_pool
from tats.train.data.loader import load_batches
from tats.train.run import load_model, read_settings
from tats.train.scoring import score_episodes
from tats.train.settings import PAPER, USUAL_WAY, EpisodeShape

_BASELINE_CLIPS, _TEST_EPISODES = 8, 10_000


def _training(store: Path, run: Path, recipe: str, episodes: int, device: torch.device) -> tuple[float, float]:
    """Seconds for each episode after the first two, and the share of them spent waiting for data."""
    waits, moments = [], []

    def timed(*arguments: Any) -> Iterator[Any]:
        asked = time.perf_counter()
        for batch in load_batches(*arguments):
            moments.append(time.perf_counter())
            waits.append(moments[-1] - asked)
            yield batch
            asked = time.perf_counter()

    splits = run.with_suffix(".csv")
    splits.write_text("label,split\n" + "".join(f"{label},train\n" for label in set(open_store(store).labels)))
    # A real run saves after each tenth, which in one this short would be most of the time.
    with mock.patch("tats.train.trainer.load_batches", timed), mock.patch("tats.train.trainer.VALIDATIONS", 1):
        train(store, run, recipe=recipe, splits=splits, episodes=episodes, device=str(device))
    return (moments[-1] - moments[2]) / (episodes - 3), sum(waits[3:]) / (moments[-1] - moments[2])


def episode_speed(real: Store, scratch: Path, live: LiveBackbone) -> Figures:
    sample, device = real.ids[:: -(-len(real) // _BASELINE_CLIPS)], live.device
    usual_training = USUAL_WAY * (1 + PAPER.queries) * episode_clip_seconds(live, real, sample, training=True)
    usual_testing = _TEST_EPISODES * 2 * USUAL_WAY * episode_clip_seconds(live, real, sample, training=False)
    store, figures = stand_in_store(real, scratch / "2400", 2400), Figures()
    for recipe, episodes in (("paper", 10 if device.type == "cpu" else 200), ("default", 200)):
        seconds, waiting = _training(store, scratch / recipe, recipe, episodes, device)
        cost = command_cost("eval", "--store", store, "--run", scratch / recipe, "--split", "all", "--device", device)
        model = load_model(scratch / recipe, read_settings(scratch / recipe)).to(device)
        figures |= {
            f"{recipe}: episodes a second": 1 / seconds,
            f"{recipe}: times the official training episode": usual_training / seconds,
            f"{recipe}: waiting for data, percent": 100 * waiting,
            f"{recipe}: `eval` of 2,400 clips, seconds and peak MB": f"{cost.seconds:.1f}, {cost.peak_mb:.0f}",
            f"{recipe}: times the official 10,000 test episodes": usual_testing / cost.seconds,
            f"{recipe}: scoring alone for 3,000 clips, seconds": _scoring(
                real, scratch / f"{recipe}-3000", model, device
            ),
        }
    return figures


def _scoring(real: Store, folder: Path, model: Any, device: torch.device) -> float:
    store = open_store(stand_in_store(real, folder, 3000, channels=8))
    pool = make_pool(store, sorted(set(map(str, store.labels))))
    embeddings = (
        torch.randn(len(pool.ids), sum(vectors * width for vectors, width in model.stream_shapes), device=device) / 20
    )
    drawn = draw_episodes(pool, EpisodeShape(way=USUAL_WAY, shot=1), _TEST_EPISODES, np.random.default_rng(0))
    return seconds_of(lambda: score_episodes(model, embeddings, pool, drawn))


def read_speed(real: Store, scratch: Path, count: int, against: Path | None) -> Figures:
    """Random clips of DINOv2-B's size from a warm store, a thread to a core."""
    store = stand_in_store(real, scratch / str(count), count, channels=768)

    def rates(checkout: Path | None) -> list[float]:
        with environment_for(checkout) as environment:
            command = [sys.executable, "-P", str(Path(__file__).with_name("reads.py")), str(store)]
            return [*map(float, subprocess.check_output(command, env=environment).split())]

    ours, plain = rates(None)
    figures: Figures = {"clips a second": round(ours), "share of plain reads' rate": ours / plain}
    return figures | ({"times as fast as the other checkout": ours / rates(against)[0]} if against else {})

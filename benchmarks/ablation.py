"""What each idea in the default model is worth: its accuracy with that idea taken out."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from tats.hardware import pick_device
from tats.store import Clip, open_store
from tats.train.camera import ClipMotion, salience_after
from tats.train.default import DefaultModel
from tats.train.episodes import draw_episodes, make_pool
from tats.train.metric import episode_logits
from tats.train.model import FewShotModel, TokenShape
from tats.train.motion import HISTOGRAM_BINS, MovingTats
from tats.train.run import load_model, read_settings
from tats.train.scoring import embed_clips, score_episodes
from tats.train.settings import DEFAULT, EpisodeShape
from tats.train.splits import given_splits, listed_labels


class _CameraLeftIn(DefaultModel):
    def motion_of(self, clip: Clip, *, remember: bool) -> ClipMotion:
        still = np.zeros((len(clip.paths) - 1, 3, 2), np.float32)
        return ClipMotion(still, salience_after(clip, still))


class _PointsAlike(DefaultModel):
    def prepare(self, clip: Clip, rng: np.random.Generator, *, augment: bool) -> MovingTats:
        tats = super().prepare(clip, rng, augment=augment)
        return replace(tats, salience=(tats.salience > 0).float())


class _AlwaysVisible(DefaultModel):
    def prepare(self, clip: Clip, rng: np.random.Generator, *, augment: bool) -> MovingTats:
        born = np.arange(len(clip.paths))[:, None] >= clip.stride * clip.birth
        return super().prepare(replace(clip, path_visible=born), rng, augment=augment)


class _ShotsIgnored(DefaultModel):
    def combine(
        self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        each_its_own = torch.arange(len(support_class), device=among.device)
        return super().combine(across, among, each_its_own)


class _NearestClass(DefaultModel):
    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        return episode_logits(1 - across, support_class, frames=1)


def _without(model: FewShotModel, *names: str) -> FewShotModel:
    assert isinstance(model, DefaultModel)
    model.prior[:, [stream.name in names for stream in model.streams]] = 0
    return model


def _variants(shape: TokenShape, run: Path | None) -> Iterator[tuple[str, FewShotModel]]:
    def untrained(
        kind: type[DefaultModel] = DefaultModel, points: int | None = None, selection: str | None = None
    ) -> DefaultModel:
        return kind(shape, DEFAULT.points.changed(points, selection), classes=0)

    yield "training-free", untrained()
    yield "no points", untrained(points=0)
    yield "points chosen and weighed alike", untrained(_PointsAlike, selection="random")
    yield "camera motion left in", untrained(_CameraLeftIn)
    yield "visibility ignored", untrained(_AlwaysVisible)
    yield "no motion histograms", _without(untrained(), *HISTOGRAM_BINS)
    yield "no change streams", _without(untrained(), "scene_change", "actor_change", "track_change", "trend")
    yield "no direction streams", _without(untrained(), "directions", "rising")
    one_mix = untrained()
    one_mix.prior[1] = one_mix.prior[0]
    yield "one mix for all scenes", one_mix
    yield "shots do not reweigh streams", untrained(_ShotsIgnored)
    yield "mean similarity for ridge", untrained(_NearestClass)
    if run:
        yield "trained", load_model(run, read_settings(run))
        yield "no actor streams", _without(load_model(run, read_settings(run)), "actor", "parts")
        yield "no transformer stream", _without(load_model(run, read_settings(run)), "transformer")


def ablation(store: Path, splits: Path | None, run: Path | None) -> dict[str, str]:
    """5-way accuracy at 1 / 5 shots over 10,000 episodes, on the test classes or else on all."""
    data, device = open_store(store), pick_device()
    known = given_splits(data, splits)
    pool = make_pool(data, known.classes["test"] if known else listed_labels(data))
    draws = [draw_episodes(pool, EpisodeShape(way=5, shot=shot), 10_000, np.random.default_rng(0)) for shot in (1, 5)]
    results = {}
    for name, model in _variants(TokenShape.of(data.tokens), run):
        embeddings = embed_clips(data, pool.ids, model.to(device), device)
        results[name] = " / ".join(f"{score_episodes(model, embeddings, pool, drawn).accuracy:.1f}" for drawn in draws)
    return results

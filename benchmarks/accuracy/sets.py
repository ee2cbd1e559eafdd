"""The accuracy suite: each set under a mixer that was fitted without it, and under the shipped one."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from benchmarks.accuracy.mixer import Fitter, class_names
from benchmarks.accuracy.tasks import Embedded
from benchmarks.data.suite import JUDGED, ClipSet
from tats.models.encoders import pooled_encoders
from tats.models.mixer import shipped
from tats.models.names import readers
from tats.models.points.motion import MovingTats, describe_motion
from tats.models.points.selection import select_points, steady_rng
from tats.stad.annotations.truth import read_truth
from tats.store import Store
from tats.train.data.episodes import make_pool
from tats.train.data.loader import prepared_batch
from tats.train.run import untrained_model
from tats.train.scoring import all_similarities, embed_clips

EPISODES = 10_000
_NEAR_PIXELS = 8
_LETTERS = list("aeioubdfgklmrstz")
Rows = Iterator[tuple[str, str]]


def set_accuracy(
    clips: Embedded, fitted: Mapping[str, Any], shots: Sequence[int] = (1, 5), **options: Any
) -> list[float]:
    """At each number of shots. No query meets a support clip of its own group. `options` are those of a task."""
    figures = []
    for shot in shots:
        task = clips.task(shot=shot, count=EPISODES, **options)
        task.mixer.adopt(fitted)
        figures.append(task.accuracy())
    return figures


@torch.no_grad()
def weight_on_actors(clips: ClipSet, truth_file: Path) -> tuple[float, float]:
    """The percentage of the model's weight on points within 8 pixels of the annotated box.

    First with each frame's own weights; then with a track's mean weight on every frame, even before its birth.
    """
    store = clips.store
    tubes, model, shares = read_truth(truth_file).by_video, untrained_model(store.tokens), []
    for clip in map(store.__getitem__, make_pool(store, clips.contests[0]).ids):
        boxes = tubes[clip.id.rpartition(".")[0]][0].at(clip.frame_indices + 1)[:, None]
        xy = clip.tracks[:, select_points(clip, model.points, steady_rng(clip))]
        near = ((xy >= boxes[..., :2] - _NEAR_PIXELS) & (xy <= boxes[..., 2:] + _NEAR_PIXELS)).all(axis=2)
        tats = prepared_batch([clip], model, None, torch.device("cpu"))
        weights = describe_motion(cast(MovingTats, tats)).shares[0, :, : near.shape[1]].numpy()
        shares.append([(near * weights).sum(axis=1).mean(), near.mean(axis=0) @ weights.mean(axis=0)])
    by_frame, by_track = 100 * np.mean(shares, axis=0)
    return float(by_frame), float(by_track)


def shown(figures: Sequence[float]) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures)


def _rows(clips: Embedded, mixers: Sequence[Mapping[str, Any]]) -> Rows:
    ways: dict[str, dict[str, Any]] = {"the first encoder alone": {}}
    names = class_names(clips.clips)
    nonsense = ["".join(np.random.default_rng(seed).choice(_LETTERS, 6)) for seed in range(len(names))]
    for number, encoder in enumerate(clips.model.encoders):
        ways[f"with {encoder.backbone}"] = {"encoder": number}
        if readers([encoder]):
            ways[f"with {encoder.backbone} and names"] = {"encoder": number, "names": names}
            ways[f"with {encoder.backbone} and nonsense"] = {"encoder": number, "names": nonsense}
    for way, options in ways.items():
        yield way, "; ".join(shown(set_accuracy(clips, fitted, **options)) for fitted in mixers)


def accuracy_suite(sets: Mapping[str, ClipSet]) -> Iterator[tuple[str, Rows]]:
    fitter = Fitter(sets)
    for name in (name for name in JUDGED if name in sets):
        yield name, _rows(fitter.embedded[name], (fitter.fit(without=name), shipped()))


@torch.no_grad()
def unrelated_cosines(store: Store) -> dict[str, float]:
    """The figures of `Unrelated`, from one clip of each class. Each should show another place."""
    model, firsts = (
        untrained_model(store.tokens, pooled_encoders(store)),
        dict(zip(store.labels, store.ids, strict=True)),
    )
    embeddings = embed_clips(store, [*firsts.values()], model, torch.device("cpu"))
    means = (
        all_similarities(model, embeddings, embeddings)[~torch.eye(len(firsts), dtype=torch.bool)].mean(dim=0).tolist()
    )
    names = [f"pooled {encoder.backbone}" for encoder in model.encoders]
    return {"scene": means[0], "layout": means[1], **dict(zip(names, means[len(means) - len(names) :], strict=True))}

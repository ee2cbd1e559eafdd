"""Sets a run up from a store and the user's choices, checking all that can be checked before it starts."""

import hashlib
import json
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tats.errors import TatsError, require_range
from tats.progress import note
from tats.sources.benchmarks import Benchmark
from tats.store import Store, layout, open_store
from tats.store.layout import Location
from tats.train.episodes import Pool, fit_shape, make_pool
from tats.train.loop import Trainer
from tats.train.metrics_log import require_tensorboard
from tats.train.ranks import join_ranks
from tats.train.run import STATE, RunSettings, claim_folder, open_store_for, read_settings
from tats.train.settings import Recipe, find_recipe
from tats.train.splits import (
    benchmark_of,
    clip_contents,
    given_splits,
    listed_labels,
    refuse_shared_clips,
    seeded_splits,
)

RUNS = Path("runs")
_WITNESSES_PER_CLASS = 16


@dataclass(frozen=True)
class Training:
    run: str
    store: str
    recipe: str
    episodes: int
    resumed_from: int
    """Episodes that had been done before this call."""
    parameters: int
    classes: dict[str, list[str]]
    loss: float | None
    val_accuracy: float | None
    """Of the kept checkpoint, in percent; None with no validation classes."""
    seconds: float
    leads: bool = True
    """False in all but the first of torchrun's processes."""


def train(
    store: Location | None = None,
    run: Location | None = None,
    *,
    recipe: str = "default",
    splits: Location | None = None,
    episodes: int | None = None,
    way: int | None = None,
    shot: int = 1,
    seed: int = 0,
    split_seed: int = 0,
    points: int | None = None,
    selection: str | None = None,
    seed_frames: str | None = None,
    reverse: bool = False,
    features: Sequence[str] = (),
    tensorboard: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> Training:
    """Trains into the folder `run` (runs/ and the store's name by default), or resumes what is there."""
    started = time.perf_counter()
    require_tensorboard(tensorboard)
    chosen = find_recipe(recipe)
    chosen = replace(chosen, points=chosen.points.changed(points, selection, seed_frames), reverse=reverse)
    if reverse and recipe == "paper":
        raise TatsError("--reverse is for the default recipe; the paper has no such augmentation. Leave it out.")
    require_range("--seed", seed, 0, 2**32 - 1)
    require_range("--split-seed", split_seed, 0, 2**32 - 1)
    folder = Path(run) if run else RUNS / Path(layout.locate(store).root).name
    resuming = (folder / STATE).exists() and not features
    data = open_store_for(store, folder, read_settings(folder)) if resuming else open_store(store, features)
    benchmark = benchmark_of(data)

    classes = given_splits(data, Path(splits) if splits else None) or seeded_splits(
        listed_labels(data), way, split_seed
    )
    refuse_shared_clips(data, classes)
    pool, val = make_pool(data, classes.classes["train"]), make_pool(data, classes.classes["val"])
    shape = fit_shape(data, pool, "train", way, shot, chosen.queries)
    if val.classes:
        fit_shape(data, val, "val", None, shot, 1)
    chosen = replace(chosen, episodes=_usual_episodes(chosen, pool, benchmark) if episodes is None else episodes)
    require_range("--episodes", chosen.episodes, 1, 10**8)
    clips_sha256, witnesses = _identify(data, (pool, val))

    with join_ranks(device) as ranks:
        settings = RunSettings(
            chosen,
            shape,
            seed,
            ranks.count,
            classes,
            data.tracks,
            data.tokens,
            benchmark.name if benchmark else None,
            clips_sha256,
            witnesses,
        )
        if ranks.leads:
            claim_folder(folder, settings.to_json(), settings.fixed(), lambda: read_settings(folder).fixed())
            note(_introduction(data, settings, pool), show=progress)
        ranks.wait()
        trainer = Trainer(data, folder, settings, pool, val, ranks)
        resumed_from = trainer.step * ranks.count
        ranks.wait()
        if trainer.step < trainer.steps:
            trainer.train(tensorboard=tensorboard, progress=progress)
        ranks.wait()
    return Training(
        run=str(folder),
        store=data.location,
        recipe=chosen.name,
        episodes=trainer.step * ranks.count,
        resumed_from=resumed_from,
        parameters=sum(weight.numel() for weight in trainer.model.parameters()),
        classes=dict(classes.classes),
        loss=trainer.last.get("loss"),
        val_accuracy=trainer.best["val_accuracy"] if trainer.best else None,
        seconds=round(time.perf_counter() - started, 2),
        leads=ranks.leads,
    )


def _usual_episodes(recipe: Recipe, pool: Pool, benchmark: Benchmark | None) -> int:
    if recipe.name == "paper":
        return benchmark.paper_episodes if benchmark else recipe.episodes
    return max(recipe.episodes, len(pool.ids) // 2)


def _identify(store: Store, pools: Sequence[Pool]) -> tuple[str, dict[str, list[str]]]:
    content = dict(zip(store.ids, clip_contents(store), strict=True))
    by_class: dict[str, list[str]] = {}
    for pool in pools:
        for clip_id, number in zip(pool.ids, pool.class_of, strict=True):
            by_class.setdefault(pool.classes[number], []).append(content[clip_id])
    witnesses = {label: sorted(contents)[:_WITNESSES_PER_CLASS] for label, contents in by_class.items()}
    return hashlib.sha256(json.dumps(by_class).encode()).hexdigest(), witnesses


def _introduction(store: Store, settings: RunSettings, pool: Pool) -> str:
    counts = ", ".join(f"{len(labels)} {split}" for split, labels in settings.splits.classes.items())
    lacking = len(store.failed) + store.pending
    return (
        f"Classes from {settings.splits.origin}: {counts}. {len(pool.ids)} training clips; "
        f"{settings.shape.way}-way {settings.shape.shot}-shot episodes with {settings.shape.queries} queries a class."
        + (f" Left out: {lacking} clips that failed or are not extracted yet." if lacking else "")
    )

"""Sets a run up from a store and the user's choices, checking all that can be checked before it starts."""

import hashlib
import json
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path

from tats.errors import TatsError, require_range
from tats.models.default import TRAINED_STREAMS
from tats.models.encoders import pooled_encoders
from tats.models.streams.transformer import width_for
from tats.runtime.durable import Location
from tats.runtime.progress import note
from tats.sources.benchmarks import Benchmark
from tats.store import Store, layout, open_store
from tats.train.data.episodes import Pool, fit_shape, make_pool
from tats.train.data.footage import benchmark_of, clip_contents, refuse_seen_labels
from tats.train.data.splits import choose_splits
from tats.train.loop import Schedule
from tats.train.ranks import join_ranks
from tats.train.run import RunSettings, open_store_for, read_settings
from tats.train.runs.checkpoints import STATE
from tats.train.runs.metrics import require_tensorboard
from tats.train.settings import Recipe, find_recipe
from tats.train.trainer import Trainer, seeded_model

RUNS = Path("runs")
_BENCHMARK_SEEN_CLIPS = 16
"""For each class. A benchmark's are also known by their names."""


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
    by_group: bool | None = None,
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
    if reverse and recipe != "default":
        raise TatsError(f"--reverse is for the default recipe; {recipe} has no such augmentation. Leave it out.")
    require_range("--seed", seed, 0, 2**32 - 1)
    require_range("--split-seed", split_seed, 0, 2**32 - 1)
    folder = Path(run) if run else RUNS / Path(layout.locate(store).root).name
    before = read_settings(folder) if (folder / STATE).exists() else None
    data = open_store_for(store, folder, before) if before and not features else open_store(store, features)
    benchmark = benchmark_of(data)
    refuse_seen_labels(data)

    classes = choose_splits(data, Path(splits) if splits else None, way, split_seed)
    if by_group is None and before and not before.by_group:
        by_group = False  # A run goes on as it began.
    pool, val = (make_pool(data, classes.classes[split], by_group=by_group) for split in ("train", "val"))
    shape = fit_shape(data, pool, "train", way, shot, chosen.queries)
    if val.classes:
        fit_shape(data, val, "val", min(shape.way, len(val.classes)) if len(val.classes) > 1 else None, shot, 1)
    if episodes is None:
        episodes = before.recipe.episodes if before else _usual_episodes(chosen, pool, benchmark)
    chosen = replace(chosen, episodes=episodes)
    width = before.width if before else width_for(len(pool.ids), data.tokens.settings["channels"])
    streams = before.stream_keys if before else TRAINED_STREAMS
    require_range("--episodes", chosen.episodes, 1, 10**8)
    clips_sha256, seen_clips = _identify(data, (pool, val))

    with join_ranks(device) as ranks, ExitStack() as held:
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
            seen_clips,
            pool.has_groups or val.has_groups,
            width,
            data.encoders if chosen.name == "default" else (),
            streams=streams if chosen.name == "default" else (),
        )
        model = seeded_model(settings, pooled_encoders(data))  # First: a faulty one should leave no folder.
        if ranks.leads:
            held.enter_context(settings.claim(folder))
            note(_introduction(data, settings, pool), show=progress)
        ranks.wait()
        steps = -(-chosen.episodes // ranks.count)  # Each takes one episode from each process.
        trainer = Trainer(data, model, settings, pool, val, Schedule(folder, steps, seed, tensorboard, progress), ranks)
        resumed_from = trainer.step * ranks.count
        ranks.wait()
        if trainer.step < steps:
            trainer.train()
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
    if recipe.name != "default":
        return benchmark.paper_episodes if benchmark else recipe.episodes
    return max(recipe.episodes, len(pool.ids) // 2, benchmark.paper_episodes if benchmark else 0)


def _identify(store: Store, pools: Sequence[Pool]) -> tuple[str, dict[str, list[str]]]:
    content = dict(zip(store.ids, clip_contents(store), strict=True))
    by_class: dict[str, list[str]] = {}
    for pool in pools:
        for clip_id, number in zip(pool.ids, pool.class_of, strict=True):
            by_class.setdefault(pool.classes[number], []).append(content[clip_id])
    most = _BENCHMARK_SEEN_CLIPS if benchmark_of(store) else None
    seen_clips = {label: sorted(contents)[:most] for label, contents in by_class.items()}
    return hashlib.sha256(json.dumps(by_class).encode()).hexdigest(), seen_clips


def _introduction(store: Store, settings: RunSettings, pool: Pool) -> str:
    counts = ", ".join(f"{len(labels)} {split}" for split, labels in settings.splits.classes.items())
    lacking = len(store.failed) + store.pending
    return (
        f"Classes from {settings.splits.origin}: {counts}. {len(pool.ids)} training clips; "
        f"{settings.shape.way}-way {settings.shape.shot}-shot episodes with {settings.shape.queries} queries a class"
        + (", by group." if settings.by_group else ".")
        + (f" Left out: {lacking} clips that failed or are not extracted yet." if lacking else "")
    )

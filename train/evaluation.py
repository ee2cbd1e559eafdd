"""Few-shot accuracy on held-out classes."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError, require_choice, require_range, some
from tats.hardware import pick_device
from tats.progress import note
from tats.sources.benchmarks import BENCHMARKS
from tats.store import Store, open_store
from tats.store.layout import Location
from tats.train.episodes import Episodes, Pool, draw_episodes, fit_shape, make_pool
from tats.train.run import (
    RunSettings,
    episodes_done,
    load_model,
    open_store_for,
    read_settings,
    untrained_model,
)
from tats.train.scoring import Score, embed_clips, score_episodes
from tats.train.settings import DEFAULT
from tats.train.splits import (
    benchmark_of,
    clip_contents,
    given_splits,
    listed_labels,
    refuse_shared_clips,
    seeded_splits,
)


@dataclass(frozen=True)
class Evaluation:
    accuracy: float
    """Percent, the mean over episodes."""
    ci95: float
    """Half the width of the 95% interval over episodes."""
    per_class: dict[str, float]
    way: int
    shot: int
    episodes: int
    seed: int
    split: str
    classes_from: str
    clips: int
    clips_left_out: int
    """Of these classes: listed, but failed or not extracted yet."""
    store: str
    run: str | None
    seen_classes: list[str]
    """Evaluated classes whose names the run also trained or validated on."""
    seconds: float


@dataclass(frozen=True)
class Examined:
    """An evaluation, with what a report needs."""

    result: Evaluation
    store: Store
    pool: Pool
    episodes: Episodes
    score: Score


def evaluate(store: Location | None = None, run: Location | None = None, **options: Any) -> Evaluation:
    """`options` are those of `examine`."""
    return examine(store, run, **options).result


def score_beside(examined: Examined, run: Location | None, device: str = "auto", *, progress: bool = False) -> Score:
    """Another run, or the training-free model, on the very same episodes."""
    data, pool, where = examined.store, examined.pool, pick_device(device)
    model = untrained_model(data.tokens)
    if run:
        settings = read_settings(Path(run))
        data, model = open_store_for(data.location, Path(run), settings), load_model(Path(run), settings)
        _seen_classes(pool.classes, examined.result.split, settings, _classes_met(data, settings), str(run))
    embeddings = embed_clips(data, pool.ids, model.to(where), where, progress=progress)
    return score_episodes(model, embeddings, pool, examined.episodes)


def examine(
    store: Location | None = None,
    run: Location | None = None,
    *,
    split: str | None = None,
    splits: Location | None = None,
    way: int | None = None,
    shot: int = 1,
    episodes: int = 10_000,
    seed: int = 0,
    by_group: bool = False,
    points: int | None = None,
    selection: str | None = None,
    seed_frames: str | None = None,
    features: Sequence[str] = (),
    device: str = "auto",
    progress: bool = False,
) -> Examined:
    """Scores `run`, or the training-free model, with one query a class in each episode.

    `split` is test where there are splits, and otherwise all.
    """
    started = time.perf_counter()
    require_range("--episodes", episodes, 1, 10**6)
    require_range("--seed", seed, 0, 2**32 - 1)
    require_choice("--split", split or "test", ("test", "val", "all"))
    where = pick_device(device)
    settings = read_settings(Path(run)) if run else None
    if run and settings:
        if (points, selection, seed_frames) != (None, None, None):
            raise TatsError("--points, --selection and --seed-frames are fixed by the run. Give them to `tats train`.")
        data = open_store_for(store, Path(run), settings, features)
        model = load_model(Path(run), settings)
        finished, planned = episodes_done(Path(run), settings), settings.recipe.episodes
        note(f"The run is unfinished: {finished} of {planned} episodes.", show=progress and finished < planned)
    else:
        data = open_store(store, features)
        model = untrained_model(data.tokens, DEFAULT.points.changed(points, selection, seed_frames))

    met = _classes_met(data, settings) if settings else {}
    known = given_splits(data, Path(splits)) if splits else None
    if known is None and split != "all":
        # On the data that a run was trained on, its own splits hold. Another benchmark has its own.
        benchmark = benchmark_of(data)
        own = settings and met and (benchmark is None or benchmark.name == settings.benchmark)
        known = settings.splits if settings and own else given_splits(data, None)
    split = split or ("test" if known else "all")
    if split == "all":
        classes, origin = listed_labels(data), "the store"
    else:
        known = known or seeded_splits(listed_labels(data), None, 0)
        refuse_shared_clips(data, known)
        classes, origin = known.classes[split], known.origin
    seen = _seen_classes(classes, split, settings, met, str(run)) if settings else []
    note(f"The run has seen classes with these names: {some(seen, 20)}.", show=progress and bool(seen))

    pool = make_pool(data, classes, by_group=by_group)
    shape = fit_shape(data, pool, split, way, shot, queries=1)
    drawn = draw_episodes(pool, shape, episodes, np.random.default_rng(seed))
    model = model.to(where)
    score = score_episodes(model, embed_clips(data, pool.ids, model, where, progress=progress), pool, drawn)
    listed = Counter(data.listed["label"].to_pylist())
    result = Evaluation(
        accuracy=score.accuracy,
        ci95=score.ci95,
        per_class=score.per_class,
        way=shape.way,
        shot=shape.shot,
        episodes=episodes,
        seed=seed,
        split=split,
        classes_from=origin,
        clips=len(pool.ids),
        clips_left_out=sum(listed[label] for label in classes) - len(pool.ids),
        store=data.location,
        run=str(run) if run else None,
        seen_classes=seen,
        seconds=round(time.perf_counter() - started, 2),
    )
    return Examined(result, data, pool, drawn, score)


def _classes_met(store: Store, settings: RunSettings) -> dict[str, str]:
    """The store's classes that hold clips the run has seen, each with the split that it saw them in."""
    split_of = {label: split for split, labels in settings.splits.classes.items() for label in labels}
    witnessed = {content: split_of[label] for label, contents in settings.witnesses.items() for content in contents}
    pairs = zip(store.labels, clip_contents(store), strict=True)
    met = {label: witnessed[content] for label, content in pairs if label and content in witnessed}
    here, there = benchmark_of(store), BENCHMARKS.get(settings.benchmark or "")
    if here and there and here.family == there.family:  # Their classes are the same, whichever videos they drew.
        met |= {label: split for label, split in split_of.items() if split != "test"}
    return met


def _seen_classes(
    classes: Sequence[str], split: str, settings: RunSettings, met: dict[str, str], run: str
) -> list[str]:
    """Refuses held-out classes that are not held out. Equal names in unrelated data are only reported."""
    leaked = [label for label in classes if met.get(label, split) != split]
    if leaked and split != "all":
        raise TatsError(
            f"The run in {run} was trained or validated on {some(leaked)}, so they cannot be {split} classes. "
            "Use the run's own splits, or train again with these."
        )
    learnt = settings.splits.classes["train"] + (settings.splits.classes["val"] if split != "val" else [])
    names = {label.casefold() for label in learnt}
    return [label for label in classes if label.casefold() in names]

"""Few-shot accuracy on held-out classes."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tats.durable import Location
from tats.errors import TatsError, require_choice, require_range, some
from tats.hardware import pick_device
from tats.models.encoders import family, pooled_encoders
from tats.names import name_key
from tats.progress import note
from tats.sources.benchmarks import BENCHMARKS, SAW_KINETICS
from tats.store import Store, open_store
from tats.train.data.episodes import Episodes, Pool, draw_episodes, fit_shape, make_pool
from tats.train.data.footage import benchmark_of, classes_overlapping, refuse_seen_labels
from tats.train.data.splits import (
    given_splits,
    listed_labels,
    refuse_shared_clips,
    respelt,
    seeded_splits,
)
from tats.train.interval import interval_over_clips
from tats.train.run import (
    RunSettings,
    episodes_done,
    load_model,
    open_store_for,
    read_settings,
    untrained_model,
)
from tats.train.scoring import Score, score_model
from tats.train.settings import DEFAULT


@dataclass(frozen=True)
class Evaluation:
    accuracy: float
    """Percent, the mean over episodes."""
    ci95: float
    """Half the width of the 95% interval over episodes, as papers give it."""
    clips_interval: tuple[float, float]
    """A 95% interval that also covers the choice of clips."""
    untrained_accuracy: float | None
    """With a run, the training-free model's on the same episodes."""
    by_group: bool
    """Whether groups were kept apart."""
    per_class: dict[str, float]
    encoders: list[str]
    """Those that the model read, the tokens' first."""
    names: bool
    """Whether class names were read as text."""
    caveats: list[str]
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
    untrained: Score | None


def evaluate(store: Location | None = None, run: Location | None = None, **options: Any) -> Evaluation:
    """`options` are those of `examine`."""
    return examine(store, run, **options).result


def score_beside(examined: Examined, run: Path, device: str = "auto") -> Score:
    """Another run on the very same episodes."""
    settings, pool = read_settings(run), examined.pool
    data = open_store_for(examined.store.location, run, settings)
    _seen_classes(pool.classes, examined.result.split, settings, _classes_met(data, settings), str(run))
    model, names = load_model(run, settings, pooled_encoders(data)), examined.result.names
    return score_model(data, model, pool, examined.episodes, pick_device(device), names=names and bool(model.encoders))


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
    by_group: bool | None = None,
    names: bool = False,
    untrained: bool = True,
    points: int | None = None,
    selection: str | None = None,
    seed_frames: str | None = None,
    features: Sequence[str] = (),
    device: str = "auto",
    progress: bool = False,
) -> Examined:
    """Scores `run`, or the training-free model, with one query a class in each episode.

    `split` is test where there are splits, and otherwise all. With `untrained`, the training-free model is scored
    beside a run.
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
        model = load_model(Path(run), settings, pooled_encoders(data))
        finished, planned = episodes_done(Path(run), settings), settings.recipe.episodes
        note(f"The run is unfinished: {finished} of {planned} episodes.", show=progress and finished < planned)
    else:
        data = open_store(store, features)
        model = untrained_model(
            data.tokens, pooled_encoders(data), DEFAULT.points.changed(points, selection, seed_frames)
        )

    refuse_seen_labels(data)
    if names and settings and settings.recipe.name == "paper":
        raise TatsError("--names is for the default recipe; the paper's model reads no text. Leave it out.")
    met = _classes_met(data, settings) if settings else {}
    known = given_splits(data, Path(splits)) if splits else None
    if known is None and split != "all":
        # On the data that a run was trained on, its own splits hold. Another benchmark has its own.
        benchmark = benchmark_of(data)
        own = settings and met and (benchmark is None or benchmark.name == settings.benchmark)
        known = respelt(settings.splits, data) if settings and own else None
        if known is None or not set(known.classes[split or "test"]) & set(data.labels):
            known = given_splits(data, None) or known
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
    score = score_model(data, model, pool, drawn, where, names=names, progress=progress)
    beside = (
        score_model(
            data,
            untrained_model(data.tokens, pooled_encoders(data)),
            pool,
            drawn,
            where,
            names=names,
            progress=progress,
        )
        if run and untrained
        else None
    )
    listed = Counter(data.listed["label"].to_pylist())
    used = [data.tokens, *(encoder.features for encoder in model.encoders)]
    result = Evaluation(
        accuracy=score.accuracy,
        ci95=score.ci95,
        clips_interval=interval_over_clips(pool, drawn, score.guesses),
        untrained_accuracy=beside.accuracy if beside else None,
        by_group=pool.has_groups,
        per_class=score.per_class,
        encoders=list(dict.fromkeys(str(features.origin["backbone"]) for features in used)),
        names=names,
        caveats=[SAW_KINETICS] * any(family(features) == "xclip" for features in used),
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
    return Examined(result, data, pool, drawn, score, beside)


def _classes_met(store: Store, settings: RunSettings) -> dict[str, set[str]]:
    """The store's classes that hold footage the run has seen, each with the splits that it saw that in."""
    here, there = benchmark_of(store), BENCHMARKS.get(settings.benchmark or "")
    met: dict[str, set[str]] = {}
    for split in ("train", "val"):
        labels = settings.splits.classes[split]
        found = classes_overlapping(
            store, [content for label in labels for content in settings.seen_clips.get(label, ())]
        )
        if here and there and here.family == there.family:  # Their classes are the same, whichever videos they drew.
            found.update(labels)
        for label in found:
            met.setdefault(label, set()).add(split)
    return met


def _seen_classes(
    classes: Sequence[str], split: str, settings: RunSettings, met: dict[str, set[str]], run: str
) -> list[str]:
    """Refuses held-out classes that are not held out. Equal names in unrelated data are only reported."""
    leaked = [label for label in classes if met.get(label, set()) - {split}]
    if leaked and split != "all":
        raise TatsError(
            f"The run in {run} was trained or validated on {some(leaked)}, so they cannot be {split} classes. "
            "Use the run's own splits, or train again with these."
        )
    learnt = settings.splits.classes["train"] + (settings.splits.classes["val"] if split != "val" else [])
    names = {name_key(label) for label in learnt}
    return [label for label in classes if name_key(label) in names]

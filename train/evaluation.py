"""Few-shot accuracy on held-out classes."""

import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError, require_choice, require_range, some
from tats.models.default import DefaultModel
from tats.models.encoders import family, pooled_encoders
from tats.models.model import FewShotModel, TokenShape
from tats.models.own import OwnModel, code_sha256, is_own, own_class
from tats.runtime.durable import Location
from tats.runtime.hardware import pick_device
from tats.runtime.progress import note
from tats.sources.benchmarks import SAW_KINETICS
from tats.store import Store, open_store
from tats.train.data.episodes import Episodes, Pool, draw_episodes, fit_shape, make_pool
from tats.train.data.footage import refuse_seen_labels
from tats.train.held_out import HeldOut, held_out, seen_classes
from tats.train.interval import Difference, difference, interval_over_clips
from tats.train.run import (
    RunSettings,
    episodes_done,
    load_model,
    open_store_for,
    read_settings,
    seeded,
    untrained_model,
)
from tats.train.scoring import Score, score_model
from tats.train.settings import DEFAULT, PAPER, OwnRecipe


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
    difference: Difference | None
    """From the baseline, or else for a run from the training-free model."""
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
    own_model: str | None
    """module:Class, if the model is the user's."""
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
    baseline: Score | None
    """What `result.difference` is from."""


def evaluate(store: Location | None = None, run: Location | None = None, **options: Any) -> Evaluation:
    """`options` are those of `examine`."""
    return examine(store, run, **options).result


def examine(
    store: Location | None = None, run: Location | None = None, *, way: int | None = None, shot: int = 1, **options: Any
) -> Examined:
    """`options` are those of `examine_shapes`."""
    return examine_shapes(store, run, [(way, shot)], **options)[0]


@dataclass(frozen=True)
class _Contestant:
    store: Store
    model: FewShotModel
    run: Path | None = None
    settings: RunSettings | None = None
    caveats: Sequence[str] = ()

    def seen(self, tested: HeldOut) -> list[str]:
        return seen_classes(self.store, tested, self.settings, self.run) if self.run and self.settings else []


def _trained(store: Location | None, run: Path, features: Sequence[str], named: Sequence[str]) -> _Contestant:
    settings, caveats = read_settings(run), []
    data, recipe = open_store_for(store, run, settings, features), settings.recipe
    model = load_model(run, settings, pooled_encoders(data), named)
    if (finished := episodes_done(run, settings)) < recipe.episodes:
        caveats.append(f"The run in {run} is unfinished: {finished} of {recipe.episodes} episodes.")
    if isinstance(recipe, OwnRecipe) and recipe.code_sha256 != code_sha256(own_class(recipe.name)):
        caveats.append(f"The file that defines {recipe.name} has changed since {run} was trained.")
    return _Contestant(data, model, run, settings, caveats)


def _untrained(data: Store, recipe: str, *points: Any) -> _Contestant:
    if not is_own(recipe):
        return _Contestant(data, untrained_model(data.tokens, pooled_encoders(data), DEFAULT.points.changed(*points)))
    with seeded(0):
        model = OwnModel(recipe, TokenShape.of(data.tokens), PAPER.points.changed(*points))
    has_weights = any(True for _ in model.parameters())
    return _Contestant(data, model, caveats=[f"{recipe} is scored with its initial weights."] * has_weights)


def examine_shapes(
    store: Location | None,
    run: Location | None,
    shapes: Sequence[tuple[int | None, int]],
    *,
    recipe: str | Sequence[str] = (),
    baseline: Location | None = None,
    split: str | None = None,
    splits: Location | None = None,
    split_seed: int = 0,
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
) -> list[Examined]:
    """Scores `run`, or the training-free model, at each (way, shot) with one query a class. Clips are embedded once.

    The run `baseline` is scored on the same episodes, and with `untrained` so is the training-free model. `recipe`
    names the runs' own models, as module:Class; with no run, the first is scored untrained.
    """
    started = time.perf_counter()
    require_range("--episodes", episodes, 1, 10**6)
    require_range("--seed", seed, 0, 2**32 - 1)
    require_range("--split-seed", split_seed, 0, 2**32 - 1)
    require_choice("--split", split or "test", ("test", "val", "all"))
    where, named = pick_device(device), [recipe] if isinstance(recipe, str) else list(recipe)
    if run and (points, selection, seed_frames) != (None, None, None):
        raise TatsError("--points, --selection and --seed-frames are fixed by the run. Give them to `tats train`.")
    if run:
        main = _trained(store, Path(run), features, named)
    else:
        main = _untrained(open_store(store, features), named[0] if named else "", points, selection, seed_frames)
    data, model = main.store, main.model
    others = [_trained(store, Path(baseline), (), named)] if baseline else []
    _require_used(named, [main, *others])
    if names and not isinstance(model, DefaultModel):
        raise TatsError("--names is for the default recipe; no other model reads text. Leave it out.")
    with_untrained = untrained and bool(run or isinstance(model, OwnModel))
    if with_untrained:
        encoders = model.encoders if isinstance(model, DefaultModel) else pooled_encoders(data)
        others.append(_Contestant(data, untrained_model(data.tokens, encoders)))

    tested = held_out(data, main.settings, split, Path(splits) if splits else None, split_seed)
    for one in (main, *others):
        refuse_seen_labels(one.store)
    seen, *seen_by_others = (one.seen(tested) for one in (main, *others))
    caveats = [caveat for one in (main, *others) for caveat in one.caveats]
    caveats += [f"The baseline has seen classes with these names: {some(one, 20)}." for one in seen_by_others if one]
    note(f"The run has seen classes with these names: {some(seen, 20)}.", show=progress and bool(seen))

    pool = make_pool(data, tested.classes, by_group=by_group)
    fitted = [fit_shape(data, pool, tested.split, way, shot, queries=1) for way, shot in shapes]
    sets = [draw_episodes(pool, shape, episodes, np.random.default_rng(seed)) for shape in fitted]

    def scored(one: _Contestant) -> list[Score]:
        reads = names and (one is main or bool(one.model.encoders))
        return score_model(one.store, one.model, pool, sets, where, names=reads, progress=progress)

    listed = Counter(data.listed["label"].to_pylist())
    used = [data.tokens, *(encoder.features for encoder in model.encoders)]
    examined, other_run = [], str(baseline) if baseline else None
    for shape, drawn, score, *beside in zip(fitted, sets, *map(scored, (main, *others)), strict=True):
        result = Evaluation(
            accuracy=score.accuracy,
            ci95=score.ci95,
            clips_interval=interval_over_clips(pool, drawn, score.guesses),
            untrained_accuracy=beside[-1].accuracy if with_untrained else None,
            difference=difference(pool, drawn, score.guesses, beside[0].guesses, other_run) if beside else None,
            by_group=pool.has_groups,
            per_class=score.per_class,
            encoders=list(dict.fromkeys(str(features.origin["backbone"]) for features in used)),
            names=names,
            caveats=caveats + [SAW_KINETICS] * any(family(features).saw_kinetics for features in used),
            way=shape.way,
            shot=shape.shot,
            episodes=episodes,
            seed=seed,
            split=tested.split,
            classes_from=tested.origin,
            clips=len(pool.ids),
            clips_left_out=sum(listed[label] for label in tested.classes) - len(pool.ids),
            store=data.location,
            run=str(run) if run else None,
            own_model=model.recipe if isinstance(model, OwnModel) else None,
            seen_classes=seen,
            seconds=round(time.perf_counter() - started, 2),
        )
        examined.append(Examined(result, data, pool, drawn, score, beside[0] if beside else None))
    return examined


def _require_used(named: Sequence[str], contestants: Sequence[_Contestant]) -> None:
    """Otherwise another model's accuracy would pass for the named one's."""
    used = [one.settings.recipe.name for one in contestants if one.settings]
    used += [one.model.recipe for one in contestants if isinstance(one.model, OwnModel)]
    if unused := [name for name in named if name not in used]:
        raise TatsError(
            f"--recipe is {some(unused)}, but no run that is named was trained with it. Name its run with --run, or "
            "leave it out."
        )

"""Extracts, trains and evaluates every combination of some settings, doing nothing twice."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tats.errors import TatsError, require_choice, require_range
from tats.extract import Settings, extract
from tats.models.own import is_own
from tats.runtime.durable import Location
from tats.runtime.progress import note
from tats.sources import Source, read_source
from tats.store import open_store
from tats.study.stored import backbones_of, stored_features
from tats.study.tables import REPEATED, Cell, claim_tables, make_cells, table_of, write_tables
from tats.train import Evaluation, train
from tats.train.data.episodes import fit_shape, make_pool
from tats.train.data.splits import given_splits
from tats.train.evaluation import examine_shapes
from tats.train.held_out import held_out
from tats.train.settings import DEFAULT, RECIPES, EpisodeShape, OwnRecipe, find_recipe

_EXTRACTED = {"backbone": str, "tracker": str, "frames": int, "grid": int}
_POINTS = {"points": int, "selection": str, "seed_frames": str}
VARIABLE = {**_EXTRACTED, "recipe": str, **_POINTS, **dict.fromkeys((*REPEATED, "way", "shot"), int)}
UNTRAINED = "none"


@dataclass(frozen=True)
class _Model:
    """The settings that need embeddings of their own. Ways and shots do not."""

    features: tuple[str, ...]
    recipe: str
    points: tuple[tuple[str, Any], ...]
    seed: int
    split_seed: int

    @classmethod
    def of(cls, cell: Mapping[str, Any], features: tuple[str, ...]) -> "_Model":
        seed = 0 if cell["recipe"] == UNTRAINED else cell["seed"]
        return cls(features, cell["recipe"], tuple(_only(cell, _POINTS).items()), seed, cell["split_seed"])

    def training(self, episodes: int | None) -> dict[str, Any]:
        seeds = {"seed": self.seed} | ({"split_seed": self.split_seed} if self.split_seed else {})
        return {"recipe": self.recipe, "episodes": episodes, **seeds, **dict(self.points)}

    def run_name(self, store: Location, splits: Location | None, episodes: int | None, by_group: bool | None) -> str:
        identity = [
            str(store),
            str(splits),
            self.features,
            self.training(episodes),
            *[by_group] * (by_group is not None),
        ]
        if isinstance(recipe := find_recipe(self.recipe), OwnRecipe):
            identity.append(recipe.code_sha256)
        digest = hashlib.sha256(json.dumps(identity, sort_keys=True).encode()).hexdigest()
        return re.sub(r"\W", "-", self.recipe) + f"-{digest[:8]}"


def sweep(
    source: Location | Source | None,
    store: Location,
    vary: Mapping[str, Sequence[Any]],
    *,
    runs: Location = "runs/sweep",
    root: Location | None = None,
    lists: Location | None = None,
    backbone: str | Sequence[str] = (),
    tracker: str | None = None,
    tracker_dir: str | None = None,
    features: Sequence[str] = (),
    recipe: str = "default",
    splits: Location | None = None,
    split: str | None = None,
    train_episodes: int | None = None,
    episodes: int = 10_000,
    by_group: bool | None = None,
    output: Location | Sequence[Location] = (),
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> list[Cell]:
    """`vary` gives each setting's values. The recipe "none" is the training-free model.

    With no `source` nothing is extracted, and the store must hold what is asked for. A model is trained once, with the
    usual episodes, and scored at each way and shot. `output` names tables to write: .csv, .md or .tex.
    """
    axes = {key.replace("-", "_"): _values(key, values) for key, values in vary.items()}
    grid = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    fixed = {"recipe": recipe, "seed": 0, "split_seed": 0, "way": None, "shot": 1}
    fixed |= {key: value for key, value in (("backbone", backbone), ("tracker", tracker)) if value}
    cells: list[dict[str, Any]] = [fixed | varied for varied in grid]
    for cell in cells:  # A mistake in the last cell should not cost the first hours.
        _check(cell)
    require_range("--episodes", episodes, 1, 10**6)
    require_choice("--split", split or "test", ("test", "val", "all"))
    if source and features:
        raise TatsError("--features chooses among what a store holds. Leave out SOURCE, or use --backbone and --vary.")
    tables = claim_tables(output, overwrite, [splits] if splits else [])
    if "split_seed" in axes or any(cell["recipe"] != UNTRAINED for cell in cells):
        split = split or "test"  # So that untrained rows are scored on the same classes.

    listed = source if isinstance(source, Source) or not source else read_source(source, root, lists)
    found: dict[str, tuple[str, ...]] = {}
    shapes_of: dict[_Model, dict[tuple[int | None, int], None]] = {}
    models = []
    for cell in cells:
        if repr(wanted := _extraction(cell)) not in found:
            found[repr(wanted)] = (
                extract(listed, store, tracker_dir=tracker_dir, device=device, progress=progress, **wanted).features
                if listed
                else stored_features(store, wanted, features)
            )
        models.append(_Model.of(cell, found[repr(wanted)]))
        shapes_of.setdefault(models[-1], {})[cell["way"], cell["shot"]] = None
    _check_classes(store, shapes_of, split, Path(splits) if splits else None, by_group)

    common: dict[str, Any] = {"splits": splits, "device": device, "by_group": by_group, "progress": progress}
    results: dict[tuple[_Model, int | None, int], Evaluation] = {}
    for number, (model, shapes) in enumerate(shapes_of.items(), 1):
        varied = [f"{key}={value}" for key, value in grid[models.index(model)].items() if key not in ("way", "shot")]
        note(" ".join([f"[{number}/{len(shapes_of)}]", *varied]), show=progress)
        run, scoring = None, {"split": split, "split_seed": model.split_seed, "episodes": episodes, **common}
        if model.recipe == UNTRAINED:
            scoring |= dict(model.points)
        else:
            run = str(Path(runs) / model.run_name(store, splits, train_episodes, by_group))
            train(store, run, features=model.features, **model.training(train_episodes), **common)
            scoring["recipe"] = model.recipe
        examined = examine_shapes(store, run, list(shapes), features=model.features, untrained=False, **scoring)
        results |= {(model, *shape): one.result for shape, one in zip(shapes, examined, strict=True)}
    done = make_cells(
        grid, [results[model, cell["way"], cell["shot"]] for model, cell in zip(models, cells, strict=True)]
    )
    write_tables(tables, table_of(done))
    return done


def _check(cell: Mapping[str, Any]) -> None:
    if is_own(cell["recipe"]):
        find_recipe(cell["recipe"])
    else:
        require_choice("--recipe", cell["recipe"], (*RECIPES, UNTRAINED, "module:Class"))
    Settings(**_extraction(cell))
    DEFAULT.points.changed(**_only(cell, _POINTS))
    EpisodeShape(way=2 if cell["way"] is None else cell["way"], shot=cell["shot"])
    for key in REPEATED:
        require_range(f"--vary {key.replace('_', '-')}", cell[key], 0, 2**32 - 1)


def _check_classes(
    store: Location,
    shapes_of: Mapping[_Model, Collection[tuple[int | None, int]]],
    split: str | None,
    splits: Path | None,
    by_group: bool | None,
) -> None:
    """Before any training: that every episode can be drawn, and that split seeds have something to decide."""
    for (features, split_seed), shapes in {(one.features, one.split_seed): shapes_of[one] for one in shapes_of}.items():
        data = open_store(store, features)
        if split_seed and (given := given_splits(data, splits)):
            raise TatsError(
                f"--vary split-seed changes nothing: the classes are divided by {given.origin}. Leave it out."
            )
        tested = held_out(data, None, split, splits, split_seed)
        pool = make_pool(data, tested.classes, by_group=by_group)
        for way, shot in shapes:
            fit_shape(data, pool, tested.split, way, shot, queries=1)


def _extraction(cell: Mapping[str, Any]) -> dict[str, Any]:
    return _only(cell, _EXTRACTED) | ({"backbone": backbones_of(cell["backbone"])} if "backbone" in cell else {})


def _only(cell: Mapping[str, Any], keys: Mapping[str, type]) -> dict[str, Any]:
    return {key: cell[key] for key in keys if key in cell}


def _values(key: str, values: Sequence[Any]) -> list[Any]:
    require_choice("--vary", key.replace("_", "-"), [name.replace("_", "-") for name in VARIABLE])
    try:
        distinct = list(dict.fromkeys(map(VARIABLE[key.replace("-", "_")], values)))
    except ValueError as error:
        raise TatsError(f"--vary {key} is {','.join(map(str, values))}; give whole numbers.") from error
    if not distinct:
        raise TatsError(f"--vary {key} has no values. Give at least one.")
    return distinct

"""Extracts, trains and evaluates every combination of some settings, doing nothing twice."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any

from tats.durable import Location
from tats.errors import TatsError, require_choice
from tats.extract import Settings, extract
from tats.progress import note
from tats.sources import read_source
from tats.train import evaluate, train
from tats.train.settings import RECIPES, EpisodeShape, find_recipe

_EXTRACTED = {"backbone": str, "tracker": str, "frames": int, "grid": int}
_POINTS = {"points": int, "selection": str, "seed_frames": str}
_SCORED = {"way": int, "shot": int}
VARIABLE = {**_EXTRACTED, "recipe": str, **_POINTS, "seed": int, **_SCORED}
UNTRAINED = "none"


@dataclass(frozen=True)
class Cell:
    settings: dict[str, Any]
    accuracy: float
    ci95: float
    split: str
    run: str | None


def sweep(
    source: Location,
    store: Location,
    vary: Mapping[str, Sequence[Any]],
    *,
    runs: Location = "runs/sweep",
    root: Location | None = None,
    lists: Location | None = None,
    backbone: str | Sequence[str] = Settings.backbone,
    tracker_dir: str | None = None,
    recipe: str = "default",
    splits: Location | None = None,
    split: str | None = None,
    train_episodes: int | None = None,
    episodes: int = 10_000,
    by_group: bool | None = None,
    device: str = "auto",
    progress: bool = False,
) -> list[Cell]:
    """`vary` gives each setting's values. The recipe "none" is the training-free model.

    A model is trained once, with the usual episodes, and scored at each way and shot.
    """
    axes = {key.replace("-", "_"): _values(key, values) for key, values in vary.items()}
    grid = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    fixed: dict[str, Any] = {"backbone": backbone, "recipe": recipe, "seed": 0, "way": None, "shot": 1}
    for cell in (fixed | varied for varied in grid):  # A mistake in the last cell should not cost the first hours.
        require_choice("--recipe", cell["recipe"], (*RECIPES, UNTRAINED))
        Settings(**_only(cell, _EXTRACTED))
        find_recipe("default").points.changed(**_only(cell, _POINTS))
        EpisodeShape(way=2 if cell["way"] is None else cell["way"], shot=cell["shot"])

    if any((fixed | varied)["recipe"] != UNTRAINED for varied in grid):
        split = split or "test"  # So that untrained rows are scored on the same classes.
    listed = read_source(source, root, lists)
    common: dict[str, Any] = {"splits": splits, "device": device, "by_group": by_group, "progress": progress}
    extracted: dict[str, tuple[str, ...]] = {}
    cells = []
    for number, varied in enumerate(grid, 1):
        note(
            f"[{number}/{len(grid)}] " + " ".join(f"{key}={value}" for key, value in varied.items()),
            show=progress,
        )
        cell = fixed | varied
        wanted = _only(cell, _EXTRACTED)
        if repr(wanted) not in extracted:
            report = extract(listed, store, tracker_dir=tracker_dir, device=device, progress=progress, **wanted)
            extracted[repr(wanted)] = report.features
        features, points, run = extracted[repr(wanted)], _only(cell, _POINTS), None
        if cell["recipe"] != UNTRAINED:
            model = {"recipe": cell["recipe"], "seed": cell["seed"], "episodes": train_episodes, **points}
            identity = json.dumps(
                [str(store), str(splits), features, model, *[by_group] * (by_group is not None)], sort_keys=True
            )
            run = str(Path(runs) / f"{cell['recipe']}-{hashlib.sha256(identity.encode()).hexdigest()[:8]}")
            train(store, run, features=features, **model, **common)
        scoring: dict[str, Any] = {"way": cell["way"], "shot": cell["shot"], "split": split, "untrained": False}
        score = evaluate(
            store, run, features=features, episodes=episodes, **scoring, **({} if run else points), **common
        )
        cells.append(Cell(varied, score.accuracy, score.ci95, score.split, run))
    return cells


def _only(cell: Mapping[str, Any], keys: Mapping[str, type]) -> dict[str, Any]:
    return {key: cell[key] for key in keys if key in cell}


def _values(key: str, values: Sequence[Any]) -> list[Any]:
    require_choice("--vary", key.replace("_", "-"), [name.replace("_", "-") for name in VARIABLE])
    try:
        return list(dict.fromkeys(map(VARIABLE[key.replace("-", "_")], values)))
    except ValueError as error:
        raise TatsError(f"--vary {key} is {','.join(map(str, values))}; give whole numbers.") from error

"""A benchmark's row of the paper, beside the published figures."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tats.errors import TatsError, require_choice
from tats.runtime.durable import Location
from tats.sources import read_source
from tats.sources.benchmarks import BENCHMARKS, Benchmark
from tats.store import layout
from tats.store.rows import read_catalog
from tats.study.grid import UNTRAINED, sweep
from tats.study.stored import backbones_of
from tats.study.tables import Cell, Table, claim_tables, write_tables
from tats.train.run import open_store_for, read_settings
from tats.train.training import RUNS

WAY, SHOTS = 5, (1, 5)
PUBLISHED = {
    "ssv2_full": (57.7, 74.6),
    "ssv2_small": (47.9, 64.4),
    "kinetics": (81.9, 91.1),
    "ucf101": (92.0, 95.5),
    "hmdb51": (60.0, 77.0),
    "finegym": (81.8, 87.9),
}
"""Percent at each of SHOTS, from Tables 1 to 3 of Kumar et al., 2024."""
PAPER_BACKBONE, PAPER_TRACKER, PAPER_EPISODES = "dinov2-base", "cotracker2", 10_000
_ROWS = {UNTRAINED: "tats, no training", "paper": "tats, paper recipe", "default": "tats, default recipe"}


@dataclass(frozen=True)
class Reproduction:
    benchmark: str
    way: int
    published: dict[int, float]
    """Percent, by shot."""
    cells: list[Cell]
    departures: list[str]
    """How this measurement differs from the paper's."""

    def table(self) -> Table:
        rows = [[f"{self.benchmark}, {self.way}-way", *(f"{shot}-shot" for shot in self.published)]]
        rows.append(["Published", *(f"{percent:.1f}" for percent in self.published.values())])
        numbers: list[list[Any]] = [["model", "shot", "accuracy", "ci95"]]
        numbers += [["Published", shot, percent, None] for shot, percent in self.published.items()]
        for recipe, name in _ROWS.items():
            cells = [cell for cell in self.cells if cell.settings["recipe"] == recipe]
            rows.append([name, *(f"{cell.accuracy:.1f} ± {cell.ci95:.1f}" for cell in cells)])
            numbers += [[name, cell.settings["shot"], cell.accuracy, cell.ci95] for cell in cells]
        return Table(rows, numbers, ["± is the 95% interval over episodes.", *self.departures])


def reproduce(
    benchmark: str,
    store: Location | None = None,
    *,
    root: Location | None = None,
    lists: Location | None = None,
    runs: Location | None = None,
    backbone: str | Sequence[str] = PAPER_BACKBONE,
    tracker: str = "flow",
    tracker_dir: str | None = None,
    train_episodes: int | None = None,
    episodes: int = PAPER_EPISODES,
    output: Location | Sequence[Location] = (),
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> Reproduction:
    """Extracts, trains both recipes and scores them and the training-free model. Finished work is not done again.

    With no `root`, and no videos in data/, the store must be complete already.
    """
    require_choice("BENCHMARK", benchmark, PUBLISHED)
    tables, videos = claim_tables(output, overwrite), Path(root or f"data/{benchmark}")
    store = store or f"stores/{benchmark}"
    if root or videos.exists() or not ("://" in str(store) or Path(store).exists()):
        source = read_source(benchmark, videos, lists)
        holder, held = str(videos), source.benchmark
    else:
        source, holder, held = None, str(store), _benchmark_in(store)
    if held != benchmark:
        raise TatsError(f"{holder} does not hold {benchmark}'s videos. Name their folder with --root.")
    cells = sweep(
        source,
        store,
        {"recipe": list(_ROWS), "way": [WAY], "shot": SHOTS},
        runs=runs or RUNS / f"{benchmark}-row",
        backbone=backbone,
        tracker=tracker,
        tracker_dir=tracker_dir,
        train_episodes=train_episodes,
        episodes=episodes,
        device=device,
        progress=progress,
    )
    run = Path(str(cells[-1].run))
    clips = len(open_store_for(store, run, read_settings(run)))
    departures = _departures(BENCHMARKS[benchmark], clips, backbones_of(backbone), tracker, train_episodes, episodes)
    result = Reproduction(benchmark, WAY, dict(zip(SHOTS, PUBLISHED[benchmark], strict=True)), cells, departures)
    write_tables(tables, result.table())
    return result


def _benchmark_in(store: Location) -> str | None:
    names = read_catalog(layout.locate(store))["benchmark"].drop_null().unique().to_pylist()
    return names[0] if names else None


def _departures(
    benchmark: Benchmark, clips: int, backbones: list[str], tracker: str, train_episodes: int | None, episodes: int
) -> list[str]:
    pairs = {
        "Videos": (clips, sum(benchmark.videos) if benchmark.videos else clips),
        "Backbone": ("+".join(backbones), PAPER_BACKBONE),
        "Tracker": (tracker, PAPER_TRACKER),
        "Training episodes": (train_episodes or benchmark.paper_episodes, benchmark.paper_episodes),
        "Test episodes": (episodes, PAPER_EPISODES),
    }
    differing = [f"{what}: {ours}; the paper has {theirs}." for what, (ours, theirs) in pairs.items() if ours != theirs]
    return differing + [f"Classes: {benchmark.split_origin}."] * (not benchmark.videos)

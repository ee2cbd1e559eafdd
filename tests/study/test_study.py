"""Sweeps, their tables, and a benchmark's row."""

import csv
import shutil
import statistics

import pytest

from tats.commands.text import study as text
from tats.errors import TatsError
from tats.sources.benchmarks import BENCHMARKS
from tats.study import Cell, reproduce, sweep
from tats.study.tables import claim_tables, table_of, write_tables
from tats.train import evaluate, scoring
from tats.train.trainer import Trainer


def stamps(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("[!.]*.*")}


def test_a_sweep_extracts_and_trains_only_what_is_missing(few, tmp_path, backbone, encoders):
    both, store = f"{backbone}+{encoders['xclip']}", tmp_path / "s"
    vary = {"backbone": [backbone, both], "grid": [4, 3], "recipe": ["none", "paper"], "points": [8]}
    options = {"runs": tmp_path / "runs", "split": "all", "train_episodes": 1, "episodes": 50}
    cells = sweep(few, store, vary, **options)
    assert len(cells) == 8 and cells[-1].settings == {"backbone": both, "grid": 3, "recipe": "paper", "points": 8}
    assert len(list(store.glob("features/*"))) == 4 and len(list(tmp_path.glob("runs/*"))) == 4
    before = stamps(tmp_path)
    assert sweep(few, store, vary, **options) == sweep(None, store, vary, **options) == cells
    assert stamps(tmp_path) == before
    for wrong, message in (
        ({"point": [1]}, "Did you mean 'points'"),
        ({"grid": [5]}, "no tracks and tokens that match grid=5"),
        ({"grid": [4], "backbone": [encoders["xclip"]]}, "has no tokens of"),
        ({"grid": [4], "backbone": [f"{backbone}+siglip2-base"]}, "has no complete pooled vectors of siglip2-base"),
        ({"grid": [4], "seed": [5], "shot": [1, 2]}, "2-shot episodes need 3 clips"),
    ):
        with pytest.raises(TatsError, match=message):
            sweep(None, store, wrong, **options)
    assert stamps(tmp_path) == before


def test_a_sweep_embeds_once_for_all_shapes_and_averages_over_seeds(store, otam, monkeypatch):
    embed, embedded = scoring._embed_into, []
    monkeypatch.setattr(scoring, "_embed_into", lambda *given: (embedded.append(len(given[2])), embed(*given)))
    vary = {"points": [8], "seed": [0, 1], "split-seed": [0, 1], "way": [2, 3], "shot": [1, 2]}
    cells = sweep(None, store, vary, recipe="otam:Otam", train_episodes=1, episodes=100, output="t.csv")
    assert embedded == [12] * 4 and len({cell.run for cell in cells}) == 4
    last = [cell for cell in cells if (cell.settings["way"], cell.settings["shot"]) == (3, 2)]
    alone = [evaluate(store, cell.run, recipe="otam:Otam", shot=2, episodes=100, untrained=False) for cell in last]
    figures = [one.accuracy for one in alone]
    assert [cell.accuracy for cell in last] == figures and list(alone[0].per_class) != list(alone[1].per_class)
    *others, row = csv.DictReader((otam.parent / "t.csv").read_text().splitlines())
    assert (len(others), row["way"], row["shot"], row["repeats"]) == (3, "3", "2", "4")
    assert float(row["accuracy"]) == pytest.approx(statistics.mean(figures), abs=0.01)
    assert float(row["deviation"]) == pytest.approx(statistics.stdev(figures), abs=0.01)
    (otam.parent / "splits.csv").write_text("label,split\nup,test\ndown,test\ndive,test\n")
    with pytest.raises(TatsError, match="split-seed changes nothing"):
        sweep(None, store, vary, splits="splits.csv")


def test_tables_keep_names_as_text(tmp_path):
    cells = [
        Cell({"backbone": "=a_b|c%", "seed": seed}, 50 + 2 * seed, 0.4, "test", None, 51, 1.41, 2) for seed in (0, 1)
    ]
    files = [tmp_path / name for name in ("t.csv", "t.md", "t.tex")]
    write_tables(claim_tables(files, overwrite=False), table_of(cells))
    as_csv, markdown, latex = (file.read_text().splitlines() for file in files)
    assert as_csv == ["backbone,accuracy,deviation,repeats,ci95", "'=a_b|c%,51,1.41,2,"]
    assert markdown[:3] == ["| backbone | accuracy |", "|---|---|", r"| =a\_b\|c% | 51.0 ± 1.4 |"]
    assert r"=a\_b$|$c\% & 51.0 $\pm$ 1.4 \\" in latex and latex[1] == r"\begin{tabular}{ll}"
    assert text.sweep(cells).splitlines()[1:] == [
        "=a_b|c%   51.0 ± 1.4",
        "Mean ± standard deviation of 2 repeats, by seed.",
    ]
    files[0].write_text("mine")
    with pytest.raises(TatsError, match="which tats did not write"):
        sweep(None, tmp_path / "absent", {"shot": [1]}, output=files[0])


def test_a_benchmarks_row_resumes_and_stands_beside_the_published_one(videos, tmp_path, backbone, monkeypatch):
    classes = BENCHMARKS["hmdb51"].classes
    for name, label in zip(("left", "right", "up", "down"), classes["train"][:2] + classes["test"][:2], strict=True):
        left_out = ("2.mp4", "3.mp4") if label in classes["train"] else ("3.mp4",)
        shutil.copytree(videos / name, tmp_path / "v" / label, ignore=shutil.ignore_patterns(*left_out))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tats.study.reproduction.WAY", 2)
    monkeypatch.setattr("tats.study.reproduction.SHOTS", (1, 2))
    options, measure, steps = {"backbone": backbone, "train_episodes": 2, "episodes": 20}, Trainer._measure, []

    def stopped_once(self, *given):
        steps.append((self.settings.recipe.name, self.step))
        if len(steps) == 4:
            raise KeyboardInterrupt
        return measure(self, *given)

    monkeypatch.setattr(Trainer, "_measure", stopped_once)
    with pytest.raises(KeyboardInterrupt):
        reproduce("hmdb51", root="v", **options)
    result = reproduce("hmdb51", **options)
    assert steps == [("paper", 0), ("paper", 1), ("default", 0), ("default", 1), ("default", 1)]
    lines = text.reproduction(result).splitlines()
    assert lines[1].split() == ["Published", "60.0", "77.0"] and "Videos: 10; the paper has 6766." in lines
    paper = evaluate("stores/hmdb51", result.cells[3].run, shot=2, episodes=20, untrained=False)
    assert lines[3].startswith("tats, paper") and lines[3].endswith(f"{paper.accuracy:.1f} ± {paper.ci95:.1f}")
    with pytest.raises(TatsError, match="does not hold ucf101's videos"):
        reproduce("ucf101", "stores/hmdb51")

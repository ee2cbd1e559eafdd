"""Reports of evaluations: what they say, and how they fit a phone."""

import re
import shutil
from dataclasses import replace

import numpy as np
import pytest
from click.testing import CliRunner

from clips import write_classes
from detectors import find_squares, write_scene
from pages import LONG_NAMES, text_problems
from tats.commands.text import scores as text
from tats.commands.training import evaluate
from tats.errors import TatsError
from tats.extract import extract
from tats.findings import Statement
from tats.stad import evaluation, extract_queries, train_detector
from tats.stad.tubes.tube import Tube
from tats.train import train
from tats.viewer import report_detector, report_evaluation
from tats.viewer.reports import parts
from tats.viewer.reports.curves import curves
from tats.viewer.reports.tube_mistakes import tube_mistakes

HOSTILE = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def trained(tmp_path_factory, backbone):
    """A run with validation, and a copy. Two classes are alike, a clip failed, and the videos have moved."""
    folder = tmp_path_factory.mktemp("reports")
    videos = write_classes(folder / "videos", ["left", "up", "down", "right"], count=3)
    write_classes(folder / "twin", ["left"], count=3, seed=900).joinpath("left").rename(videos / HOSTILE)
    (videos / "up/junk.mp4").write_text("junk")
    extract(videos, folder / "store", backbone=backbone, grid=6)
    videos.rename(folder / "moved")
    (folder / "splits.csv").write_text("label,split\nleft,train\nup,train\ndown,val\nright,val\n")
    train(folder / "store", folder / "a/run", splits=folder / "splits.csv", episodes=3, tensorboard=True)
    shutil.copytree(folder / "a", folder / "b")
    return folder


def test_a_report_says_all_that_the_terminal_does(page, trained, tmp_path):
    result = report_evaluation(
        tmp_path / "r.html",
        trained / "store",
        trained / "a/run",
        baseline=trained / "b/run",
        split="all",
        seed=7,
        episodes=200,
    )
    page.goto((tmp_path / "r.html").as_uri())
    said = page.inner_text("#findings")
    assert all(line in said for line in text.evaluation(result).splitlines() if not line.startswith(" "))
    assert all(words in said for words in ("seed 7", "has seen", "1 clips that failed", "The ± covers"))
    assert page.locator(".scores tr").first.inner_text().split() == ["Class", "a/run", "b/run", "Change"]
    assert HOSTILE in page.inner_text("#pairs") and page.locator("img").count() == page.locator(".frames img").count()

    titles = page.locator(".curves h3").all_inner_texts()
    assert titles == ["Loss", "Training accuracy (%)", "Validation accuracy (%)"]
    assert re.search(r"kept checkpoint: episode \d of 3", page.locator(".curves figure").last.inner_text())
    worst = page.inner_text(".mistakes section")
    assert "mostly" not in worst and re.search(r"Taken for .*: \d+%", worst)
    assert "--root" in page.inner_text("p.warning") and not text_problems(page)


def test_root_finds_a_reports_moved_videos(trained, tmp_path):
    arguments = ["--store", trained / "store", "--episodes", 50, "--report", tmp_path / "r.html", "--root"]
    done = CliRunner().invoke(evaluate, map(str, [*arguments, trained / "moved"]), catch_exceptions=False)
    page = (tmp_path / "r.html").read_text()
    assert "Wrong in" in page and "--root" not in page + done.output
    with pytest.raises(TatsError, match="not a folder"):
        report_evaluation(tmp_path / "r.html", trained / "store", root=tmp_path / "typo")


def test_tensorboard_has_each_step(trained):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    events = EventAccumulator(str(trained / "a/run/tensorboard")).Reload()
    assert [event.step for event in events.Scalars("loss")] == [1, 2, 3]


def test_a_curve_has_a_scale_ends_at_the_last_step_and_survives_nan():
    metrics = [{"step": step, "loss": float("nan") if step == 300 else 5 - step / 200} for step in range(1, 801)]
    (curve,) = curves(metrics, {"step": 640})
    labels = re.findall(r">([^<]+)</text>", curve.svg)
    assert {"0", "200", "400", "600", "800", "step"} < set(labels) and len(labels) > 9
    line = re.search(r'id="curve: Loss">\s*<path d="([^"]+)"', curve.svg)[1]
    assert line.count("M") == 1 and line.count("L") == 99 and "nan" not in line
    assert "step 640 of 800" in curve.caption and "1 of 800 values" in curve.caption and "dasharray" in curve.svg


def tube(label, first, last, x=0, score=None, video="v"):
    frames = np.arange(first, last + 1)
    boxes = np.tile([x, 0.0, x + 19, 19], (len(frames), 1))
    return Tube(video, label, frames, boxes, score and np.full(len(frames), score))


RIGHT = tube("run", 1, 20, score=0.5)


@pytest.mark.parametrize(
    ("found", "verdicts"),
    [
        ([RIGHT, tube("sit", 1, 20, score=0.01)], []),
        ([], ["Missed"]),
        ([RIGHT, tube("run", 1, 20, x=80, score=0.99)], ["Extra tube"]),
        ([RIGHT, tube("run", 1, 19, score=0.4)], ["Found twice"]),
        ([RIGHT, tube("sit", 1, 20, score=0.9)], ["Wrong class"]),
        ([tube("run", 1, 6, score=0.9)], ["Wrong time"]),
        ([tube("run", 30, 50, score=0.05)], ["Wrong time"]),
        ([tube("run", 1, 20, x=10, score=0.9)], ["Wrong place"]),
        ([tube("sit", 1, 12, x=8, score=0.9)], ["Wrong class and place and time"]),
    ],
)
def test_a_mistake_says_whether_class_place_or_time_is_wrong(found, verdicts):
    assert [mistake.verdict for mistake in tube_mistakes([tube("run", 1, 20)], found)] == verdicts


def test_a_detectors_report_shows_extra_tubes_and_blames_it_for_no_missing_video(
    page, tmp_path, backbone, detr, monkeypatch
):
    rows, labels = ["video,frame,label,x1,y1,x2,y2,split"], {"right": LONG_NAMES[0], "down": "down"}
    for seed, (move, split) in enumerate((move, split) for move in labels for split in ("train", "test")):
        corners = write_scene(tmp_path / f"videos/{move}-{split}.mp4", seed, [(8, 10, [move] * 12)], 12)[0]
        for name in [f"{move}-{split}", *(f"absent{seed}-{number}" for number in range(7 * (split == "test")))]:
            rows += [",".join(map(str, [name, n, labels[move], *box, split])) for n, box in enumerate(corners, 1)]
    (tmp_path / "boxes.csv").write_text("\n".join(rows))
    find_squares(monkeypatch)
    extract_queries(tmp_path / "videos", tmp_path / "s", detector=detr, backbone=backbone, short_side=128, grid=6)
    train_detector(tmp_path / "s", tmp_path / "run", truth=tmp_path / "boxes.csv", steps=3)
    (tmp_path / "videos").rename(tmp_path / "moved")
    examine = evaluation.examine_detector

    def with_known_tubes(*arguments, **options):
        tested = examine(*arguments, **options)
        (right,), (down,) = (tested.data.truth.by_video[f"{move}-test"] for move in labels)
        short = Tube(down.video, "down", down.frames[:3], down.boxes[:3], np.full(3, 0.8))
        return replace(tested, tubes=[right, tube("down", 1, 12, x=100, score=0.95, video=right.video), short])

    monkeypatch.setattr(evaluation, "examine_detector", with_known_tubes)
    report_detector(tmp_path / "r.html", tmp_path / "s", tmp_path / "run", root=tmp_path / "moved")
    page.goto((tmp_path / "r.html").as_uri())
    assert page.locator(".mistakes h3").all_inner_texts() == ["Extra tube: right-test", "Wrong time: down-test"]
    assert "Found: down, frames 1 to 3" in page.locator(".mistakes section").last.inner_text()
    assert page.locator("#pairs li").all_inner_texts() == ["down taken for (nothing): 100.0%"]
    assert "14 annotated videos are not in the store" in page.inner_text("#findings")
    assert "--root" not in page.inner_text("body") and not text_problems(page)


@pytest.mark.parametrize("labels", [LONG_NAMES, [f"قفز {number}" for number in range(31)]], ids=["long", "short"])
def test_many_classes_fit_a_phone_and_keep_their_names(page, tmp_path, labels):
    rng = np.random.default_rng(0)
    own, other = (dict(zip(labels, np.linspace(*ends, len(labels)), strict=True)) for ends in ((0, 100), (100, 0)))
    counts = np.eye(len(labels)) * 50 + (rng.random((len(labels),) * 2) > 0.98) * 20
    mistake = parts.Mistake(
        labels[1], "Wrong", [("taken for ", labels[2], ": 29%")], {0: np.zeros((9, 9, 3), "u1")}, True
    )
    report = parts.Report(
        "Few-shot accuracy",
        (labels[0], labels[1]),
        [Statement("Seen", labels[:5], warning=True), Statement("Missing", labels, warning=True)],
        [],
        [parts.Comparison("Accuracy by class", "Class", own, other)],
        parts.confusions(counts, labels, labels),
        "",
        [mistake],
        "",
    )
    parts.write_report(parts.report_file(tmp_path / "r.html", False), report, None)
    page.goto((tmp_path / "r.html").as_uri())
    assert not text_problems(page)
    assert page.locator(".matrix tbody tr").count() == len(labels)
    page.eval_on_selector(".scroll", "box => box.scrollLeft = box.scrollWidth")
    assert page.locator(".matrix tbody th").first.bounding_box()["x"] >= 0
    # The share follows the name, whichever way that is written.
    sides = """item => {
      const range = new Range();
      range.selectNode(item.lastChild);
      return [item.lastElementChild.getBoundingClientRect().right, range.getBoundingClientRect().left];
    }"""
    page.set_viewport_size({"width": 3000, "height": 800})
    assert all(name <= share + 1 for name, share in (item.evaluate(sides) for item in page.locator("#pairs li").all()))

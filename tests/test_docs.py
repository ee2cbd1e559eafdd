"""The manual's examples run."""

import pickle
import re
import shlex
import shutil

import numpy as np
import pytest

from clips import REPOSITORY, write_classes
from detectors import find_squares, write_scene
from tats import cli
from tats.commands.text.demo import demo
from tats.demo import figures, run_demo

ENCODERS_HERE = {}


@pytest.fixture
def home(tmp_path, monkeypatch, backbone, encoders):
    monkeypatch.setattr("tats.predict.setup.USUAL_BACKBONES", (backbone, encoders["xclip"]))
    monkeypatch.setitem(ENCODERS_HERE, "xclip-base", encoders["xclip"])
    write_classes(tmp_path / "my_actions", ["left", "right", "up", "down"], count=2)
    shutil.copy(tmp_path / "my_actions/up/0.mp4", tmp_path / "new.mp4")
    monkeypatch.chdir(tmp_path)
    find_squares(monkeypatch)


def blocks(page, language, backbone):
    text = (REPOSITORY / page).read_text().replace("dinov2-small", backbone)
    text = text.replace("xclip-base", ENCODERS_HERE["xclip-base"])
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def test_the_python_page(home, backbone, capsys):
    for code in blocks("docs/python.md", "python", backbone):
        exec(code, {})
    assert "new.mp4 up" in capsys.readouterr().out


def write_jhmdb(folder):
    tubes = {}
    for number in range(6):
        name, move = f"{('golf', 'run')[number % 2]}/{number}", ("right", "down")[number % 2]
        corners = write_scene(folder / f"{name}.mp4", number, [(9, 9, [move] * 16)], 16)[0]
        tubes[name] = {number % 2: [np.column_stack([np.arange(1, 17), corners])]}
    splits = {"train_videos": [list(tubes)[:4]], "test_videos": [list(tubes)[4:]]}
    (folder / "JHMDB-GT.pkl").write_bytes(pickle.dumps({"labels": ["golf", "run"], "gttubes": tubes, **splits}))


@pytest.mark.parametrize(
    "pages", ["README", "docs/your-videos docs/viewing", "docs/events", "docs/models", "docs/detection"]
)
def test_the_commands(home, backbone, pages, capsys, tmp_path):
    write_jhmdb(tmp_path / "data/jhmdb")
    for name in ("tuesday.mp4", "day.mp4"):
        shutil.copy("new.mp4", name)
    (tmp_path / "marks.csv").write_text("path,label,start,end\ntuesday.mp4,up,0,0.75\n")
    code = [block for page in pages.split() for block in blocks(f"{page}.md", "sh", backbone)]
    lines = [line for block in code for line in block.splitlines() if re.match("tats (?!review|reproduce)", line)]
    assert lines
    for line in lines:
        try:
            cli.commands.main(shlex.split(line, comments=True)[1:], standalone_mode=False)
        except SystemExit as stop:
            assert stop.code == 0
        assert capsys.readouterr().out


def test_links_lead_somewhere():
    for page in [*REPOSITORY.glob("*.md"), *REPOSITORY.glob("docs/*.md")]:
        for target in re.findall(r"\]\((?!http)([^)#]+)", page.read_text()):
            assert (page.parent / target).exists(), f"{page.name}: {target}"


@pytest.mark.slow
def test_the_demo_beats_chance_and_suggests_commands_that_exist(tmp_path, backbone, monkeypatch):
    monkeypatch.setattr("tats.demo.tour.BACKBONE", backbone)
    monkeypatch.setattr("tats.demo.tour.CLIPS_PER_CLASS", 2)
    monkeypatch.setattr("tats.demo.tour._EXAMPLES_EACH", 2)
    monkeypatch.setattr("tats.demo.tour.EPISODES", 5)
    result = run_demo(tmp_path)
    assert result.detections.tubes[0].label == "walk" and (tmp_path / "detected.mp4").exists()
    assert result.prediction.label == "wave" and "star" in [event.label for event in result.events]
    untrained, trained = result.scores.values()
    assert list(untrained.per_class) == list(trained.per_class) and min(untrained.accuracy, trained.accuracy) > 50
    assert len(list(tmp_path.glob("videos/*"))) == len(figures.ACTIONS)
    for line in re.findall(r"^  tats (.*)", demo(result), re.MULTILINE):
        assert cli.commands.main(shlex.split(line), standalone_mode=False) is None

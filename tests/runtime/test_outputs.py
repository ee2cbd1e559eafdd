"""No command changes another program's file, and the terminal is told the truth."""

import json
import signal
import subprocess
import sys
import threading

import numpy as np
import pytest

from clips import REPOSITORY, tats, write
from tats.checkpoints.folder import find_model
from tats.demo import run_demo, tour
from tats.demo.figures import generate_videos
from tats.errors import TatsError
from tats.extract import extract
from tats.runtime.outputs import claim_output
from tats.train import train, trainer
from tats.viewer import render_clip, report_evaluation, write_page


def test_only_what_tats_wrote_there_and_nobody_changed_is_replaced(tmp_path):
    rng, file, owner = np.random.default_rng(0), tmp_path / "a.csv", None
    for action in rng.choice(["tats", "tats", "overwrite", "user", "edit", "delete"], 200):
        data, before = rng.bytes(9), file.read_bytes() if owner else None
        if action == "delete":
            file.unlink(missing_ok=True)
        elif action in ("user", "edit"):
            file.write_bytes((before or b"") * (action == "edit") + data)
        elif action == "tats" and owner == "user":
            with pytest.raises(TatsError, match="--overwrite"):
                claim_output("--output", file, [".csv"], overwrite=False).write(data)
            assert file.read_bytes() == before
            continue
        else:
            claim_output("--output", file, [".csv"], overwrite=action == "overwrite").write(data)
            assert file.read_bytes() == data
        owner = {"delete": None, "user": "user", "edit": "user"}.get(action, "tats")
    assert set(tmp_path.iterdir()) <= {file}


def test_a_file_that_appears_meanwhile_or_a_failed_write_loses_nothing(tmp_path):
    output = claim_output("--output", tmp_path / "a.csv", [".csv"], overwrite=False)
    output.path.write_text("mine")
    with pytest.raises(TatsError, match="--overwrite"):
        output.write(b"new")
    with pytest.raises(KeyError), claim_output("-", output.path, [".csv"], overwrite=True).writing() as partial:
        partial.write_text("half")
        raise KeyError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["mine"]


def test_a_link_is_judged_and_written_as_its_target(tmp_path):
    (tmp_path / "mine.csv").write_text("mine")
    (link := tmp_path / "link.csv").symlink_to("mine.csv")
    with pytest.raises(TatsError, match="--overwrite"):
        claim_output("--output", link, [".csv"], overwrite=False)
    claim_output("--output", link, [".csv"], overwrite=True).write(b"new")
    assert link.is_symlink() and (tmp_path / "mine.csv").read_text() == "new"


WRITERS = {
    "site/index.html": lambda store, file, **how: write_page(store, file.parent, sample=1, **how),
    "page.html": lambda store, file, **how: write_page(store, file, sample=1, **how),
    "report.html": lambda store, file, **how: report_evaluation(file, store, episodes=5, **how),
    **dict.fromkeys(("1.png", "a.gif", "a.mp4"), lambda store, file, **how: render_clip(store, None, file, **how)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_page_and_picture_is_guarded(store, tmp_path, name):
    file, mine = tmp_path / name, np.random.default_rng(len(name)).bytes(100)
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(mine)
    with pytest.raises(TatsError, match="--overwrite"):
        WRITERS[name](store, file)
    assert file.read_bytes() == mine
    WRITERS[name](store, file, overwrite=True)
    WRITERS[name](store, file)
    assert file.stat().st_size > 1000


def test_the_demo_takes_only_an_empty_folder_or_its_own(tmp_path, monkeypatch):
    write(mine := tmp_path / "mine/videos/walk/0.mp4", np.zeros((2, 64, 64, 3), np.uint8))
    (tmp_path / "other").mkdir()
    (tmp_path / "other/new.mp4").write_text("mine")
    for folder in ("mine", "other"):
        with pytest.raises(TatsError, match="holds no demo"):
            run_demo(tmp_path / folder)
    assert {path for path in tmp_path.rglob("*") if path.is_file()} == {mine, tmp_path / "other/new.mp4"}
    monkeypatch.setattr("tats.demo.figures.ACTIONS", tour.ACTIONS[:1])
    generate_videos(tmp_path / "demo/videos", 1)
    monkeypatch.setattr(tour, "generate_videos", lambda *_: sys.exit("accepted"))
    with pytest.raises(SystemExit, match="accepted"):
        run_demo(tmp_path / "demo")


def test_a_run_that_is_being_trained_is_refused_to_others(store, tmp_path, monkeypatch):
    started, go_on, learn = threading.Event(), threading.Event(), trainer.Trainer.train
    monkeypatch.setattr(trainer.Trainer, "train", lambda *a, **k: (started.set(), go_on.wait(60), learn(*a, **k)))
    first = threading.Thread(target=train, args=(store, tmp_path / "run"), kwargs={"episodes": 2})
    first.start()
    assert started.wait(60)
    settings = (tmp_path / "run/settings.json").read_bytes()
    with pytest.raises(TatsError, match="Another command is training"):
        train(store, tmp_path / "run", episodes=2, split_seed=1)
    go_on.set()
    first.join()
    assert (tmp_path / "run/settings.json").read_bytes() == settings
    assert train(store, tmp_path / "run", episodes=2).resumed_from == 2


def test_a_page_holds_nothing_of_other_clips(few, tmp_path, backbone):
    (few / "left/secret.mp4").write_text("no video")
    extract(few, tmp_path / "s", backbone=backbone, grid=4)
    one = write_page(tmp_path / "s", tmp_path / "a.html", ids="right/0.mp4").read_text()
    assert "right/0.mp4" in one and "left/" not in one and "right/1.mp4" not in one
    both = write_page(tmp_path / "s", tmp_path / "a.html", ids="right/*").read_text()
    assert '"similar/0":[{"id":"right/1.mp4"' in both and "left/" not in both


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGHUP])
def test_an_interrupted_evaluation_does_not_claim_to_have_saved_anything(store, number):
    command = [sys.executable, REPOSITORY / "cli.py", "eval", "--store", store, "--episodes", "1000000"]
    restore = lambda: signal.signal(number, signal.default_int_handler)  # noqa: E731  A test runner may ignore it.
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, preexec_fn=restore) as job:
        assert "Embedding" in job.stderr.readline()
        job.send_signal(number)
        assert "Interrupted.\n" in job.stderr.read() and job.wait() == 130


def test_control_codes_in_names_never_reach_the_terminal(tmp_path):
    (tmp_path / "a\x1b]0;title\x07.txt").touch()
    for arguments, code in ((["extract", tmp_path, "--store", tmp_path / "s"], 1), (["demo", "a", "\x1b]0;title"], 2)):
        said = tats(*arguments, code=code).stderr
        assert "\x1b" not in said and "\\x1b]0;title" in said


def test_half_a_download_with_no_network_is_named_as_that(tmp_path, monkeypatch):
    (tmp_path / "config.json").write_text(json.dumps({"model_type": "dinov2"}))
    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_: str(tmp_path / "config.json"))
    monkeypatch.setattr("huggingface_hub.snapshot_download", lambda *_, **__: str(tmp_path))
    with pytest.raises(TatsError, match=r"is incomplete\. Run this again with a network"):
        find_model("backbone", "someone/model", {})

"""A recogniser that is fitted once, saved, changed and asked."""

import json
import shutil

import numpy as np
import pytest
import safetensors

from clips import MOVES, moving_square, tats, tats_json, write, write_classes
from tats.demo.figures import draw_clip
from tats.errors import TatsError
from tats.extract.engine.runner import Runner
from tats.predict import Recognizer, fit
from tats.predict.clips.quality import interval_over_families

RIGHT, UP = moving_square(900, MOVES["right"]), moving_square(901, MOVES["up"])


@pytest.fixture(scope="module")
def saved(tmp_path_factory, backbone):
    """Its examples are gone."""
    folder = tmp_path_factory.mktemp("anna")
    write_classes(folder / "secret", ["left", "right"], count=3)
    rows = "".join(f"{path},{path.parent.name}\n" for path in sorted(folder.glob("secret/*/*")))
    (folder / "list").mkdir()
    (folder / "list/all.csv").write_text(f"path,label\n{rows}")
    fit(folder / "list/all.csv", folder / "mine.tats", backbone=backbone)
    shutil.rmtree(folder / "secret")
    return folder / "mine.tats"


def test_a_saved_recogniser_labels_frames_as_it_does_files(saved, tmp_path):
    recognizer, file = Recognizer.load(saved), write(tmp_path / "new.mkv", RIGHT, codec="ffv1")
    in_memory, (from_file,) = recognizer.label(RIGHT, fps=12), tats_json("predict", file, "--model", saved)
    assert in_memory.label == from_file["label"] == "right" and recognizer.classes == ["left", "right"]
    assert in_memory.scores == pytest.approx(from_file["scores"], abs=0.03)


def test_the_file_holds_no_path_and_is_checked(saved, tmp_path, backbone, monkeypatch):
    data = saved.read_bytes()
    assert not any(word.encode() in data for word in ("anna", "secret", backbone, "pytest"))
    with safetensors.safe_open(saved, "np") as opened:
        assert json.loads(opened.metadata()["record"])["examples"][3]["name"] == "0.mp4 (2)"
    for spoilt, message in (
        (data[:-1] + bytes([data[-1] ^ 1]), "damaged"),
        (data[:100], "damaged"),
        (data.replace(b'"version":"1"', b'"version":"9"'), "Upgrade tats"),
    ):
        (tmp_path / "other.tats").write_bytes(spoilt)
        with pytest.raises(TatsError, match=message):
            Recognizer.load(tmp_path / "other.tats")
    monkeypatch.setenv("TATS_CACHE", str(tmp_path))
    with pytest.raises(TatsError, match="Name that with --backbone"):
        Recognizer.load(saved)
    assert Recognizer.load(saved, backbone=backbone).label(RIGHT, 12).label == "right"


def test_adding_and_removing_read_only_the_new_example(saved, tmp_path, monkeypatch):
    recognizer, run, runs = Recognizer.load(saved), Runner.run, []
    before = recognizer.label(RIGHT, 12).scores
    monkeypatch.setattr(Runner, "run", lambda self, footage: runs.extend(footage) or run(self, footage))
    name = recognizer.add(moving_square(5, MOVES["up"]), "up", fps=12)
    recognizer.add(write(tmp_path / "up.mp4", moving_square(6, MOVES["up"])), "UP", 0.1, 0.9)
    assert len(runs) == 2 and recognizer.classes == recognizer.scorer.classes == ["left", "right", "up"]
    recognizer.remove(name)
    recognizer.save(tmp_path / "more.tats")
    found = Recognizer.load(tmp_path / "more.tats").label(UP, 12)
    assert (found.label, found.nearest, found.nearest_start, found.nearest_end) == ("up", "up.mp4", 0.1, 0.9)
    with pytest.raises(TatsError, match="same video"):
        recognizer.add(tmp_path / "up.mp4", "left")
    recognizer.remove("up")
    assert recognizer.label(RIGHT, 12).scores == pytest.approx(before) and "up" not in recognizer.scorer.classes


@pytest.mark.parametrize("frames", [np.zeros((12, 96, 96, 3), np.uint8), RIGHT[:1].repeat(12, axis=0)])
def test_black_and_still_clips_are_none_and_never_sure(saved, frames):
    recognizer = Recognizer.load(saved)
    assert list(recognizer.label(frames, 12).scores.values()) == [0.5, 0.5]
    refused = recognizer.label(frames, 12, allow_none=True)
    assert refused.label is None and refused.none == 1


def drawn(action, seed):
    return np.stack([*draw_clip(action, np.random.default_rng(seed))])


@pytest.fixture(scope="module")
def waving(tmp_path_factory):
    """With the real backbone: what a random one finds alike changes with torch's version."""
    folder = tmp_path_factory.mktemp("waving")
    for seed in range(3):
        write(folder / f"wave/{seed}.mp4", drawn("wave", seed), 25)
    return Recognizer.fit(folder, backbone="dinov2-small").knowledge


def test_one_class_is_enough_and_none_is_one_of_the_scores(waving):
    alike, other = (Recognizer(waving).label(drawn(action, 5), 25) for action in ("wave", "walk"))
    assert (alike.label, other.label) == ("wave", None) and other.match < alike.threshold < alike.match
    assert alike.none + alike.scores["wave"] == pytest.approx(1) and alike.none < 0.5 < other.none


def test_a_still_example_lets_its_like_be_recognised(waving):
    recognizer, still = Recognizer(waving), drawn("wave", 3)[:1].repeat(12, axis=0)
    recognizer.add(still, "rest", fps=12)
    found = (recognizer.label(frames, 12, allow_none=True) for frames in (np.roll(still, 2, axis=2), 0 * still))
    assert [one.label for one in found] == ["rest", None]


def test_fit_names_a_wrong_label_and_the_class_that_needs_more(videos, tmp_path, backbone):
    rows = [(f"{name}/{number}.mp4", name) for name in ("left", "right") for number in range(4)]
    rows += [("up/0.mp4", "up")]
    rows[0] = (rows[0][0], "right")
    (tmp_path / "list.csv").write_text("path,label\n" + "".join(f"{path},{label}\n" for path, label in rows))
    quality = fit(tmp_path / "list.csv", tmp_path / "a.tats", root=videos, backbone=backbone).quality
    assert (quality.doubtful[0].example, quality.doubtful[0].looks_like) == ("left/0.mp4", "left")
    assert ("right", "left", 1) in quality.confusions and quality.needs_more[0] == "up" and quality.tested == 8
    assert quality.interval[0] < 60 < quality.accuracy < quality.interval[1] < 100


def test_an_interval_is_wider_where_whole_recordings_fail():
    right = np.arange(40) < 30
    together, apart = (interval_over_families(right, one) for one in (np.arange(40) // 10, np.arange(40)))
    assert together[0] < 35 and apart[0] > 58


def test_fitting_from_a_store_with_a_run_and_from_names(store, encoders, tmp_path):
    from tats.train import train

    train(store, tmp_path / "run", episodes=2)
    Recognizer.fit(store, run=tmp_path / "run").save(tmp_path / "a.tats")
    shutil.rmtree(tmp_path / "run")
    assert Recognizer.load(tmp_path / "a.tats").label(UP, 12).label == "up"
    Recognizer.fit(classes="wave,clap", backbone=encoders["siglip"]).save(tmp_path / "a.tats")
    named = Recognizer.load(tmp_path / "a.tats")
    assert sum(named.label(UP).scores.values()) == pytest.approx(1) and named.scorer.classes == ["wave", "clap"]
    assert not named.events(write(tmp_path / "still.mp4", UP[:1].repeat(24, axis=0)))


def test_a_model_and_examples_do_not_mix(saved, few):
    assert "without --examples" in tats("predict", few, "--model", saved, "--examples", few, code=1).stderr

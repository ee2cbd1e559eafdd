"""Labelling new videos from examples."""

import os
from pathlib import Path

import numpy as np
import pytest

from clips import MOVES, moving_square, tats, tats_json, texture, write
from tats.errors import TatsError
from tats.extract.engine.runner import Runner
from tats.predict import predict
from tats.train import train


@pytest.fixture
def new(tmp_path):
    return [write(tmp_path / "new" / f"{name}.mp4", moving_square(900, MOVES[name])) for name in ("right", "left")]


def test_new_videos_are_labelled_and_a_second_call_extracts_only_them(new, few, backbone, monkeypatch):
    (few / "left/1.mp4").unlink()
    first = predict(new, few, backbone=backbone)
    assert [(result.video, result.label) for result in first] == [(str(new[0]), "right"), (str(new[1]), "left")]
    assert sum(first[1].scores.values()) == pytest.approx(1) and first[1].nearest == str(few / "left/0.mp4")
    run, extracted, before = Runner.run, [], sorted(Path(os.environ["TATS_CACHE"]).rglob("*"))
    monkeypatch.setattr(Runner, "run", lambda self, footage: extracted.extend(footage) or run(self, footage))
    monkeypatch.setattr("tats.store.files.Files.write", lambda *_: pytest.fail("a new video needs no store"))
    (alone,) = predict(new[1], few, backbone=backbone)
    assert len(extracted) == 1 and alone.scores == pytest.approx(first[1].scores, abs=1e-4)
    assert sorted(Path(os.environ["TATS_CACHE"]).rglob("*")) == before


def test_changes_to_the_examples_take_effect(new, few, backbone):
    predict(new[0], few, backbone=backbone)
    (few / "right").rename(few / "east")
    assert list(predict(new[0], few, backbone=backbone)[0].scores) == ["east", "left"]


def test_none_of_these(new, few, tmp_path, backbone):
    still = write(tmp_path / "still.mp4", [texture(5, 96, 96)] * 12)
    results = predict([still, new[0], few / "left/0.mp4"], few, backbone=backbone, allow_none=True)
    assert [result.label for result in results] == [None, "right", "left"]
    assert results[2].match == pytest.approx(1, abs=0.01)
    assert predict(new[0], few, backbone=backbone, none_below=0.999)[0].label is None


def test_windows_give_a_timeline(videos, tmp_path, backbone):
    there, down = moving_square(901, (1, 0)), moving_square(901, (0, 1))
    long = write(tmp_path / "long.mp4", np.concatenate([there, there[::-1], down, down[-1:].repeat(3, axis=0)]))
    results = predict(long, videos, backbone=backbone, window=1, stride=1)
    assert [(result.start, result.end) for result in results] == [(0, 1), (1, 2), (2, 3), (2.25, 3.25)]
    assert [result.label for result in results] == ["right", "left", "down", "down"]


def test_a_run_brings_its_own_settings(new, few, store, tmp_path):
    train(store, tmp_path / "run", episodes=3)
    assert [result.label for result in predict(new[0].parent, few, tmp_path / "run")] == ["left", "right"]
    with pytest.raises(TatsError, match="other tokens"):
        predict(new, few, tmp_path / "run", backbone="dinov2-small")
    settings = tmp_path / "run/settings.json"
    settings.write_text(settings.read_text().replace('"flow"', '"this:d"'))
    with pytest.raises(TatsError, match="To run that code, name it with --tracker"):
        predict(new, few, tmp_path / "run")


def test_a_bad_video_fails_alone_and_the_command_says_so(new, few, backbone):
    new[1].write_bytes(b"junk")
    good, bad = tats_json("predict", *new, "--examples", few, "--backbone", backbone, code=1)
    assert (good["label"], bad["label"], bad["scores"]) == ("right", None, None) and "not a video" in bad["error"]


def test_unusable_examples_are_explained(new, few, backbone):
    for path in few.glob("left/*"):
        path.write_bytes(b"")
    with pytest.raises(TatsError, match=r"No example of left can be read \(left/0\.mp4: the file is empty"):
        predict(new, few, backbone=backbone)
    assert "--stride needs --window" in tats("predict", new[0], "--examples", few, "--stride", 1, code=1).stderr

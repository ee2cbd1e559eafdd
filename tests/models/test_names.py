"""Further encoders, and class names read as text."""

import shutil
from dataclasses import replace
from functools import partial

import pytest
import torch

from clips import tats, tats_json
from tats.errors import TatsError
from tats.extract import extract
from tats.models.mixer import shipped
from tats.models.names import name_logits, spoken
from tats.predict import predict
from tats.sources import read_source
from tats.sources.benchmarks import BENCHMARKS
from tats.store import open_store
from tats.train import evaluate, train


def test_only_words_are_read():
    labels = ["wave2", "c1", "PlayingGuitar", "kick_ball", "03 - Sit down", "7", "挥手"]
    assert [spoken(label) for label in labels] == ["wave", "", "playing guitar", "kick ball", "sit down", "", "挥手"]


def test_names_count_as_far_as_they_fit_the_examples():
    classes, trust, query = torch.arange(5), torch.tensor(shipped()["names"]), 4 * torch.eye(5)[None, :1]
    fitting, wrong = (name_logits(query, 4 * torch.eye(5).roll(shift, 0)[None], classes, trust) for shift in (0, 1))
    assert fitting[0, 0].argmax() == 0 and fitting.max() > 2 and wrong.abs().max() < 0.2 * fitting.max()


@pytest.mark.parametrize("renamed", ["c{}", "wave{}", "class {}", "{}"])
def test_numbered_names_change_nothing(videos, tmp_path, backbone, encoders, renamed):
    for number, folder in enumerate(sorted(videos.iterdir())[:3]):
        shutil.copytree(folder, tmp_path / "v" / renamed.format(number))
    extract(tmp_path / "v", tmp_path / "s", backbone=[backbone, encoders["xclip"]], grid=6)
    plain, named = (evaluate(tmp_path / "s", names=names, episodes=200) for names in (False, True))
    assert named.names and named.per_class == plain.per_class


def test_nonsense_changes_nothing_and_words_do(few, backbone, encoders):
    def scores(names):
        return predict(few.parent / "new.mp4", few, backbone=[backbone, encoders["xclip"]], names=names)[0].scores

    shutil.move(few / "left/1.mp4", few.parent / "new.mp4")
    assert scores(True) != scores(False)
    (few / "left").rename(few / "blorp")
    (few / "right").rename(few / "zxqv")
    assert scores(True) == scores(False)


def test_models_use_the_encoders_that_were_extracted_together(own_store, videos, few, backbone, encoders):
    def used(*features):
        return evaluate(own_store, features=features, episodes=5).encoders

    with pytest.raises(TatsError, match="reads text"):
        evaluate(own_store, names=True)
    extract(videos, own_store, backbone=encoders["siglip"])
    assert used(f"backbone={backbone}") == [backbone]
    extract(few, own_store, backbone=[backbone, encoders["xclip"]])
    assert used(f"backbone={backbone}") == [backbone], "not every clip has it yet"
    report = extract(videos, own_store, backbone=[backbone, encoders["xclip"]])
    assert used(f"backbone={backbone}") == used(*report.features) == [backbone, encoders["xclip"]]
    assert used(open_store(own_store, report.features).tokens.name) == [backbone]
    assert "Kinetics" in tats("eval", "--store", own_store, "--features", f"backbone={backbone}").stdout


def test_a_run_brings_its_encoders_and_works_without_them(store, own_store, videos, few, backbone, encoders, tmp_path):
    extract(videos, own_store, backbone=[backbone, encoders["xclip"]])
    train(own_store, tmp_path / "run", episodes=2)
    assert evaluate(store, tmp_path / "run", episodes=50).encoders == [backbone]
    assert set(predict(few / "left/0.mp4", few, tmp_path / "run", classes="wave")[0].scores) == {
        "left",
        "right",
        "wave",
    }


def test_classes_by_name(few, backbone, encoders):
    video, reader = few / "left/0.mp4", encoders["xclip"]
    (alone,) = tats_json("predict", video, "--classes", " wave; Clap,,clap\n", "--backbone", reader)
    assert sorted(alone["scores"]) == ["Clap", "wave"] and sum(alone["scores"].values()) == pytest.approx(1)
    (beside,) = predict(video, few, classes=["LEFT", "wave"], backbone=[backbone, reader])
    assert sorted(beside.scores) == ["left", "right", "wave"] and sum(beside.scores.values()) == pytest.approx(1)
    for options, message in (
        ({}, "Say what to look for"),
        ({"classes": " , "}, "has 0 names"),
        ({"classes": "wave"}, "Add what else"),
        ({"classes": "wave1,wave2"}, "no words that tell them"),
        ({"classes": "wave,clap", "allow_none": True}, "need --examples"),
        ({"classes": "wave,clap", "backbone": backbone}, "reads text"),
    ):
        with pytest.raises(TatsError, match=message):
            predict(video, **options)


def test_xclip_is_refused_for_kinetics(few, tmp_path, backbone, encoders, monkeypatch):
    kinetics, both = replace(read_source(few), benchmark="kinetics"), [backbone, encoders["xclip"]]
    with pytest.raises(TatsError, match="rules it out"):
        extract(kinetics, tmp_path / "s", backbone=both)
    extract(few, tmp_path / "s", backbone=both, grid=4)
    monkeypatch.setattr("tats.train.data.footage.benchmark_of", lambda _: BENCHMARKS["kinetics"])
    for command in (evaluate, partial(train, run=tmp_path / "run")):
        with pytest.raises(TatsError, match="rules it out"):
            command(tmp_path / "s")

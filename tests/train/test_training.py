"""Runs: what they learn, how they resume, and what they refuse."""

import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
import torch

from clips import write_classes
from tats.errors import TatsError
from tats.extract import extract
from tats.store import Store, open_store
from tats.train import evaluate, train
from tats.train.run import load_model, read_settings
from tats.train.runs.checkpoints import load_tensors
from tats.train.runs.metrics import read_metrics
from tats.train.scoring import all_similarities, embed_clips
from tats.train.settings import PAPER
from tats.train.trainer import Trainer

QUICK = {"episodes": 3, "points": 16}


@pytest.fixture
def splits(tmp_path):
    (tmp_path / "splits.csv").write_text(
        "label,split\nleft,train\nright,train\nup,val\ndown,val\ndive,test\nclimb,test\n"
    )
    return tmp_path / "splits.csv"


def test_the_training_free_model_tells_directions_apart(store):
    result = evaluate(store, episodes=2000)
    assert (result.split, result.way, result.clips) == ("all", 5, 24) and result.accuracy > 90
    assert evaluate(store, episodes=2000, points=0).accuracy < result.accuracy - 25


@pytest.mark.parametrize(("recipe", "episodes", "most"), [("default", 30, 0.69), ("paper", 60, 0.3)])
def test_training_learns_its_classes(store, tmp_path, recipe, episodes, most, monkeypatch):
    """Guessing between two classes costs 0.69 in each of the losses, and label smoothing leaves 0.2 at best."""
    monkeypatch.setattr("tats.train.settings.PAPER", replace(PAPER, learning_rate=1e-2))  # To show this soon.
    (two := tmp_path / "two.csv").write_text("label,split\nleft,train\nup,train\n")
    train(store, tmp_path / "run", recipe=recipe, splits=two, episodes=episodes, points=16, selection="motion")
    losses = [row["loss"] for row in read_metrics(tmp_path / "run")]
    assert len(losses) == episodes and sum(losses[-10:]) / 10 < most


@pytest.mark.parametrize("recipe", ["default", "paper", "otam:Otam"])
def test_a_resumed_run_equals_an_uninterrupted_one(store, tmp_path, splits, monkeypatch, recipe, otam):
    options = {"recipe": recipe, "splits": splits, "episodes": 9, "points": 16}
    monkeypatch.setattr("tats.train.trainer.VALIDATION_EPISODES", 50)
    monkeypatch.setattr("tats.train.trainer.VALIDATIONS", 3)
    train(store, tmp_path / "whole", **options)
    learn = Trainer._measure
    for stop_at in (1, 5):

        def interrupted(self, *batch, stop_at=stop_at):
            if self.step == stop_at:
                raise KeyboardInterrupt
            return learn(self, *batch)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(Trainer, "_measure", interrupted)
            train(store, tmp_path / "resumed", **options)
    assert train(store, tmp_path / "resumed", **options).resumed_from == 3
    assert (tmp_path / "resumed/metrics.jsonl").read_text() == (tmp_path / "whole/metrics.jsonl").read_text()
    for name in ("model.safetensors", "state.safetensors"):
        (got, got_facts), (wanted, facts) = (load_tensors(tmp_path / run / name) for run in ("resumed", "whole"))
        assert got_facts == facts and all(torch.equal(got[key], wanted[key]) for key in wanted)


def test_training_never_reads_a_test_class_and_keeps_the_best_on_validation(store, tmp_path, splits, monkeypatch):
    read, labels = Store.__getitem__, set()
    monkeypatch.setattr(Store, "__getitem__", lambda self, name: labels.add(name.split("/")[0]) or read(self, name))
    result = train(store, tmp_path / "run", splits=splits, recipe="paper", **QUICK)
    assert labels == {"left", "right", "up", "down"}
    metrics = map(json.loads, (tmp_path / "run/metrics.jsonl").read_text().splitlines())
    assert result.val_accuracy >= max(line["val_accuracy"] for line in metrics)
    assert evaluate(store, tmp_path / "run", split="val", episodes=2000).accuracy == result.val_accuracy
    assert list(evaluate(store, tmp_path / "run", episodes=50).per_class) == ["climb", "dive"]


def test_a_run_refuses_other_features_settings_and_its_own_classes(store, videos, few, tmp_path, splits, backbone):
    run = tmp_path / "run"
    train(store, run, splits=splits, **QUICK)
    with pytest.raises(TatsError, match="seed = 0, not 1"):
        train(store, run, splits=splits, seed=1, **QUICK)
    extract(few, tmp_path / "coarse", backbone=backbone, grid=4)
    with pytest.raises(TatsError, match=r"grid=16.*other tracks.*grid=4"):
        evaluate(tmp_path / "coarse", run)
    splits.write_text("label,split\nleft,test\nup,test\n")
    with pytest.raises(TatsError, match="trained or validated on left, up"):
        evaluate(store, run, splits=splits)
    (run / "model.safetensors").write_bytes((run / "model.safetensors").read_bytes()[:-1] + b"\1")
    with pytest.raises(TatsError, match="damaged"):
        evaluate(store, run)


def test_equal_class_names_in_unrelated_data_are_only_reported(store, tmp_path, splits, backbone):
    train(store, tmp_path / "run", splits=splits, **QUICK)
    extract(write_classes(tmp_path / "v", ["left", "dive"], count=2, seed=5000), tmp_path / "s", backbone=backbone)
    result = evaluate(tmp_path / "s", tmp_path / "run", episodes=20)
    assert (result.split, result.seen_classes) == ("all", ["left"])


def test_a_class_left_too_small_by_a_bad_video_is_named_before_training(own_store, videos, tmp_path, splits, backbone):
    source = shutil.copytree(videos, tmp_path / "v")
    extract(source, own_store, backbone=backbone)
    (source / "up/0.mp4").write_bytes(b"junk")
    extract(source, own_store, backbone=backbone)
    with pytest.raises(TatsError, match=r"'val'.* 'up' has 3 \(1 more not extracted\)"):
        train(own_store, tmp_path / "run", splits=splits, shot=3)
    assert not (tmp_path / "run").exists()
    assert evaluate(own_store, episodes=10).clips_left_out == 1


def test_one_video_in_two_splits_is_refused(own_store, videos, tmp_path, splits, backbone):
    source = shutil.copytree(videos, tmp_path / "v")
    shutil.copy(source / "left/0.mp4", source / "dive/copy.mp4")
    extract(source, own_store, backbone=backbone)
    with pytest.raises(TatsError, match=r"dive/copy\.mp4 \(test\) and left/0\.mp4 \(train\) are the same video"):
        train(own_store, tmp_path / "run", splits=splits)


def test_someone_elses_folder_is_not_used_as_a_run(store, few):
    with pytest.raises(TatsError, match="not a run"):
        train(store, few, **QUICK)


def test_training_loads_no_decoder_tracker_or_backbone(store, tmp_path):
    code = (
        f"import sys, tats.train; tats.train.train({str(store)!r}, 'run', episodes=1)\n"
        "assert not {'av', 'cv2', 'transformers', 'tats.extract'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)


def test_groups_come_from_the_list(own_store, videos, tmp_path, backbone):
    with pytest.raises(TatsError, match="no groups"):
        evaluate(own_store, by_group=True)
    rows = (f"{path},{path.parent.name},{path.stem}" for path in videos.glob("*/*"))
    (tmp_path / "list.csv").write_text("\n".join(["path,label,group", *rows]))
    assert extract(tmp_path / "list.csv", own_store, root=videos, backbone=backbone).extracted == 0
    assert evaluate(own_store, by_group=True, way=2, shot=2, episodes=100).accuracy > 90


@pytest.mark.parametrize("frames", [2, 16])
def test_both_recipes_take_any_number_of_frames(few, tmp_path, backbone, frames):
    extract(few, tmp_path / "s", backbone=backbone, frames=frames, grid=9)
    opened = open_store(tmp_path / "s")
    for recipe, extra in (("default", {"reverse": True}), ("default", {"points": 0}), ("paper", {})):
        run = tmp_path / f"{recipe}{len(extra) and next(iter(extra))}"
        train(tmp_path / "s", run, recipe=recipe, episodes=2, **{"points": 16} | extra)
        model = load_model(run, read_settings(run))
        clips = embed_clips(opened, opened.ids, model, torch.device("cpu"))
        similar = all_similarities(model, clips, clips).mean(dim=-1)
        assert model.stream_shapes[-1][0] == frames and clips.isfinite().all()
        assert similar.argmax(dim=1).tolist() == [0, 1, 2, 3]


@pytest.mark.parametrize("free_bytes", [10**9, 10**6])
def test_training_reads_each_clip_once_where_memory_allows(store, tmp_path, monkeypatch, free_bytes):
    read, reads = Store.__getitem__, Counter()
    monkeypatch.setattr(Store, "__getitem__", lambda self, name: reads.update([name]) or read(self, name))
    monkeypatch.setattr("tats.train.data.cache.free_bytes", lambda: free_bytes)
    train(store, tmp_path / "run", episodes=4)
    assert min(reads.values()) == 1 and (max(reads.values()) == 1) == (free_bytes == 10**9)

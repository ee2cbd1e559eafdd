"""Training, evaluating and using detectors, on squares that move one way or another."""

import csv
import json
import pickle
import shutil

import av
import numpy as np
import pytest
import torch

from clips import REPOSITORY, tats, tats_json, write
from detectors import find_squares, scene, write_scene
from tats.errors import TatsError
from tats.stad import detect, evaluate_detector, extract_queries, score, train_detector
from tats.stad.annotations.box_table import BoxTable
from tats.stad.evaluation import examine_detector
from tats.stad.settings import LATE_SHIFTS
from tats.stad.tubes.tube import box_iou
from tats.store import open_queries
from tats.train.runs.checkpoints import load_tensors
from tats.viewer import report_detector

LABELS = {"right": "right", "down": "=down"}


@pytest.fixture(scope="module")
def work(tmp_path_factory, detr, backbone):
    """Each clip has an actor and a bystander. In every third the action starts halfway."""
    folder, rows = tmp_path_factory.mktemp("detection"), []
    for move, label in LABELS.items():
        for number in range(12):
            start = 8 if number % 3 == 2 else 0
            actors = [(8 + number, 10 + number, [None] * start + [move] * (16 - start)), (92, 92, [None] * 16)]
            corners = write_scene(folder / f"videos/{label}/{number}.mp4", number + 50 * len(rows), actors, 16)[0]
            split = "test" if number >= 9 else "train"
            rows += [[f"{label}/{number}", frame + 1, label, *corners[frame], split] for frame in range(start, 16)]
    with (folder / "boxes.csv").open("w") as file:
        csv.writer(file).writerows([["video", "frame", "label", "x1", "y1", "x2", "y2", "split"], *rows])
    with pytest.MonkeyPatch.context() as patch:
        find_squares(patch)
        extract_queries(folder / "videos", folder / "store", detector=detr, backbone=backbone, short_side=128)
    train_detector(folder / "store", folder / "run", root=folder, steps=150)
    return folder


def test_the_default_detector_finds_labels_refines_and_trims(work, tmp_path):
    scores = tats_json("stad", "eval", "--store", work / "store", "--run", work / "run", "--output", tmp_path / "t.csv")
    assert scores["video_map@0.5"] == 100 and scores["frame_map@0.75"] > 85 and scores["videos"] == 6
    assert score(tmp_path / "t.csv", work / "boxes.csv").means == pytest.approx(
        {k: scores[k] for k in scores if "@" in k}, abs=0.5
    )
    assert "\n=" not in (tmp_path / "t.csv").read_text() and ",=" not in (tmp_path / "t.csv").read_text()
    late = [tube for tube in BoxTable(tmp_path / "t.csv", scored=True) if tube.video == "=down/11"]
    best = max(late, key=lambda tube: tube.score)
    assert best.label == "=down" and abs(best.frames[0] - 9) <= 3 and best.frames[-1] == 16


def test_the_report_has_every_part(work, tmp_path):
    train_detector(work / "store", tmp_path / "weak", root=work, recipe="paper", steps=3)
    report_detector(tmp_path / "r.html", work / "store", tmp_path / "weak", baseline=work / "run")
    page = (tmp_path / "r.html").read_text()
    assert all(part in page for part in ("<svg", "Change", "(nothing)", "data:image/jpeg", "True: "))


@pytest.mark.parametrize("mode", ["run", "examples", "both"])
def test_two_actors_doing_different_things_in_a_long_video(work, tmp_path, monkeypatch, mode, detr, backbone):
    find_squares(monkeypatch)
    actors = [(4, 4, ["right"] * 18 + ["down"] * 18), (92, 20, ["down"] * 36)]
    corners = write_scene(tmp_path / "new.mp4", 7777, actors, 36)
    for label in LABELS.values():
        for number in (0, 1):
            (tmp_path / "examples" / label).mkdir(parents=True, exist_ok=True)
            shutil.copy(work / f"videos/{label}/{number}.mp4", tmp_path / "examples" / label)
    options = {"run": work / "run"} if mode != "examples" else {"detector": detr, "backbone": backbone}
    options |= {"examples": tmp_path / "examples"} if mode != "run" else {}
    found = detect(tmp_path / "new.mp4", output=tmp_path / "t.json", render=tmp_path / "seen.mp4", **options)
    assert [(tube.actor, tube.label) for tube in found.tubes] == [(1, "right"), (2, "=down"), (1, "=down")]
    spans = [(tube.first_frame, tube.first_frame + len(tube.boxes) - 1) for tube in found.tubes]
    # A crop lasts 18 frames, and the next starts 9 later.
    np.testing.assert_allclose(spans, [(1, 18), (1, 36), (19, 36)], atol=0 if mode == "run" else 5)
    whole = max(found.tubes, key=lambda tube: len(tube.boxes))
    assert box_iou(np.array(whole.boxes), corners[1]).mean() > (0.6 if mode == "examples" else 0.75)
    assert len(json.loads((tmp_path / "t.json").read_text())["tubes"]) == 3
    assert len(list(av.open(str(tmp_path / "seen.mp4")).decode())) == 36


@pytest.mark.parametrize(
    ("name", "writing"),
    [
        ("ntsc.mp4", {"fps": 30000 / 1001}),
        ("variable.mkv", {"fps": 24, "stamps": [*range(8), *range(9, 25, 2)]}),
        ("offset.ts", {"fps": 25, "stamps": range(125, 141)}),
    ],
)
def test_times_are_the_frames_own(work, tmp_path, monkeypatch, name, writing):
    find_squares(monkeypatch)
    write(tmp_path / name, scene(1, [(8, 10, ["right"] * 16)], 16)[0], **writing)
    (tmp_path / "bad.mp4").write_bytes(b"junk")
    found = detect([tmp_path / name, tmp_path / "bad.mp4"], run=work / "run", output=tmp_path / "t.csv")
    stamps = np.array(writing.get("stamps", range(16)))
    rows = list(csv.DictReader((tmp_path / "t.csv").open()))
    assert len(rows) >= 12 and [failure["video"] for failure in found.failed] == [str(tmp_path / "bad.mp4")]
    for row in rows:
        assert float(row["seconds"]) == pytest.approx(
            (stamps[int(row["frame"]) - 1] - stamps[0]) / writing["fps"], abs=2e-3
        )


def test_missing_short_and_resized_videos_are_handled_and_counted(work, tmp_path):
    tubes = {tube.video: tube for tube in BoxTable(work / "boxes.csv", scored=False)}
    tested = ["right/9", "right/10", "=down/9", "=down/gone"]
    rows = {name: np.column_stack([t.frames, 2 * t.boxes + (0, 0, 1, 1)]) for name, t in tubes.items()}
    rows["=down/gone"] = rows["=down/9"]
    rows["right/10"] = np.vstack([rows["right/10"], [17, *rows["right/10"][-1, 1:]]])
    truth = {
        "labels": ["right", "=down"],
        "train_videos": [[], []],
        "test_videos": [tested, ["right/0"]],
        "resolution": dict.fromkeys(rows, (256, 256)),
        "gttubes": {name: {int("down" in name): [array]} for name, array in rows.items()},
    }
    (tmp_path / "gt.pkl").write_bytes(pickle.dumps(truth))
    scores = evaluate_detector(work / "store", work / "run", truth=tmp_path / "gt.pkl")
    assert (scores.missing_videos, scores.short_videos) == (["=down/gone"], ["right/10"])
    assert [row["video_map@0.5"] for row in scores.per_class.values()] == [100, 50]
    with pytest.raises(TatsError, match="was trained on right/0"):
        evaluate_detector(work / "store", work / "run", truth=tmp_path / "gt.pkl", split=2)


def test_the_papers_heads_learn_to_find_actors(work, tmp_path):
    train_detector(work / "store", tmp_path / "r", root=work, recipe="paper", steps=400)
    assert evaluate_detector(work / "store", tmp_path / "r").means["video_map@0.2"] > 25


def test_every_late_shift_trains_and_differs(work, tmp_path, detr):
    store, shared = tmp_path / "s", {"root": work, "recipe": "paper", "steps": 2}
    extract_queries(work / "videos", store, detector=detr, short_side=64, every=2)
    with pytest.raises(TatsError, match="--keep-encoder"):
        train_detector(store, tmp_path / "x", shift="decoder", **shared)
    with pytest.raises(TatsError, match="also reads tokens"):
        train_detector(store, tmp_path / "x", root=work)
    with pytest.raises(TatsError, match="stad extract --shift backbone"):
        train_detector(store, tmp_path / "x", shift="backbone", **shared)
    extract_queries(work / "videos", store, detector=detr, short_side=64, every=2, keep_encoder=True)
    rows = [{"shift": name} for name in LATE_SHIFTS] + [
        {"shift_fraction": "1/4"},
        {"shift": "decoder", "train_decoder": True},
    ]
    weights = []
    for number, row in enumerate(rows):
        train_detector(store, tmp_path / str(number), **row, **shared)
        assert evaluate_detector(store, tmp_path / str(number)).videos == 6
        weights.append(load_tensors(tmp_path / str(number) / "model.safetensors")[0])
    assert len({one["classes.weight"].numpy().tobytes() for one in weights}) == len(rows)
    frozen, also_frozen, trained = (weights[number]["decoder.places"] for number in (3, 4, -1))
    assert torch.equal(frozen, also_frozen) and not torch.equal(frozen, trained)
    assert detect(work / "videos/right/9.mp4", run=tmp_path / "4", output=tmp_path / "t.csv").written


@pytest.mark.parametrize("recipe", ["default", "paper"])
def test_an_interrupted_run_resumes_to_the_same_weights(work, tmp_path, monkeypatch, recipe):
    options = {"root": work, "recipe": recipe, "steps": 8}
    train_detector(work / "store", tmp_path / "whole", **options)
    monkeypatch.setattr("tats.train.loop.CHECKPOINT_SECONDS", -1)
    with monkeypatch.context() as patch:
        allowed = iter(range(4))
        clip = torch.nn.utils.clip_grad_norm_
        patch.setattr("torch.nn.utils.clip_grad_norm_", lambda *given: (next(allowed), clip(*given)))
        with pytest.raises(StopIteration):
            train_detector(work / "store", tmp_path / "cut", **options)
    assert not train_detector(work / "store", tmp_path / "cut", **options).already_trained
    whole, cut = (load_tensors(tmp_path / name / "model.safetensors")[0] for name in ("whole", "cut"))
    assert all(torch.equal(whole[name], cut[name]) for name in whole)
    assert (tmp_path / "cut/metrics.jsonl").read_text() == (tmp_path / "whole/metrics.jsonl").read_text()
    assert train_detector(work / "store", tmp_path / "cut", **options).already_trained
    with pytest.raises(TatsError, match="seed = 0, not 1"):
        train_detector(work / "store", tmp_path / "cut", seed=1, **options)


def test_detect_refuses_before_any_work(work):
    video = work / "videos/right/0.mp4"
    for options, message in (
        ({}, "Say what to look for"),
        ({"run": work / "run", "render": video}, "also an input"),
        ({"run": work / "run", "output": "tubes.txt"}, ".csv or .json"),
        ({"run": work / "run", "every": 2}, "these options give other queries"),
        ({"examples": work / "videos", "render": work / "videos/right/1.mp4"}, "also an input"),
        ({"run": REPOSITORY}, "No run at"),
    ):
        with pytest.raises(TatsError, match=message):
            detect(video, **options)


def test_no_detection_command_replaces_a_users_file_unasked(work, tmp_path):
    video, run = work / "videos/right/0.mp4", work / "run"
    (mine := tmp_path / "mine.csv").write_text("video,frame,label,tube,score,x1,y1,x2,y2\n")
    calls = {
        work / "boxes.csv": lambda file: detect(video, run=run, output=file),
        run / "settings.json": lambda file: detect(video, run=run, output=file),
        work / "videos/right/1.mp4": lambda file: detect(video, run=run, render=file),
        mine: lambda file: evaluate_detector(work / "store", run, output=file),
    }
    for file, call in calls.items():
        before = file.read_bytes()
        with pytest.raises(TatsError, match="--overwrite"):
            call(file)
        assert file.read_bytes() == before
    tats("stad", "eval", "--store", work / "store", "--run", run, "--output", mine, "--overwrite")
    assert len(mine.read_text().splitlines()) > 1


def test_a_store_and_detectors_of_format_version_1_still_open(tmp_path):
    shutil.unpack_archive(REPOSITORY / "tests/detection_1.zip", tmp_path)
    for recipe, expected in json.loads((tmp_path / "expected.json").read_text()).items():
        tubes = examine_detector(tmp_path / "store", tmp_path / recipe, root=tmp_path).tubes
        best = max(tubes, key=lambda tube: tube.score)
        assert [best.score, *best.boxes.mean(axis=0) / 128] == pytest.approx(expected, abs=0.03)


def test_a_run_keeps_its_version_of_the_queries_and_takes_a_later_one(work, tmp_path, monkeypatch, detr, backbone):
    find_squares(monkeypatch)
    monkeypatch.setattr("tats.stad.detr.stage.VERSION", 99)
    both, run = shutil.copytree(work / "store", tmp_path / "both"), shutil.copytree(work / "run", tmp_path / "run")
    for store in (both, tmp_path / "later"):
        extract_queries(work / "videos", store, detector=detr, backbone=backbone, short_side=128)
    assert open_queries(both).features.version == 99
    assert examine_detector(both, run).data.store.features == open_queries(work / "store").features
    assert train_detector(both, run, root=work, steps=150).already_trained
    assert evaluate_detector(tmp_path / "later", run).means["video_map@0.5"] == 100
    assert detect(work / "videos/right/10.mp4", run=run, detector=detr, backbone=backbone).tubes[0].label == "right"

"""Several actors: who is who, who only stands by, and boxes to and from other programs."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from benchmarks.accuracy.few_shot_detection import idf1
from clips import write
from detectors import find_squares, scene, write_scene
from tats.errors import TatsError
from tats.extract import clip_from_frames
from tats.predict import Recognizer
from tats.predict.clips.comparing import Embedded
from tats.predict.fitting import ExampleSet
from tats.stad import detect, extract_queries, score
from tats.stad.annotations.truth import read_truth
from tats.stad.detectors.detector import Window, followed
from tats.stad.detectors.doubt import Doubt
from tats.stad.tubes.tube import Tube, box_iou, to_fractions
from tats.store import Queries, open_queries


def tracks_of(backbone, actors, count, hidden=lambda actor, frame: False, faint=0):
    """Through windows of a second, with key frames four apart. DETR sees one box where two squares nearly coincide."""
    frames, corners = scene(3, actors, count)
    windows = []
    for first in range(0, count, 12):
        keys, clip = (
            first + np.array([0, 4, 8, 11]),
            clip_from_frames(frames[first : first + 12], 12, backbone=backbone),
        )
        clip = replace(clip, frame_indices=clip.frame_indices + first, seconds=clip.seconds + first / 12)
        boxes = to_fractions(corners[:, keys].swapaxes(0, 1), (128, 128))
        person = np.array([[faint if hidden(actor, key) else 0.9 for actor in range(len(actors))] for key in keys])
        following, codes = np.zeros(person.shape, int), np.ones((*person.shape, 4), np.int8)
        queries = Queries("", (128, 128), keys, keys / 12, codes, np.ones(person.shape), boxes, person, following)
        windows.append(Window(queries, replace(clip, path_seconds=clip.path_seconds + first / 12), None))
    seen = followed(windows, lambda _, __, found: [(one.boxes, one.presence[:, None]) for one in found])
    truth = [Tube("", "", np.arange(count) + 1, own) for own in corners]
    return [Tube("", "", one.frames, one.boxes) for one in seen.tracks], truth


def test_two_who_cross_keep_their_numbers(backbone):
    tracks, truth = tracks_of(backbone, [(2, 40, ["right"] * 48), (98, 42, ["left"] * 48)], 48)
    assert len(tracks) == 2 and idf1(tracks, truth) == 100


def test_a_hidden_actor_returns_and_no_box_slides_to_another(backbone):
    def hidden(actor, frame):
        return 8 <= frame < 16 or frame >= 24 if actor == 0 else frame < 24

    tracks, truth = tracks_of(backbone, [(2, 4, ["right"] * 36), (90, 90, [None] * 36)], 36, hidden)
    assert [(one.frames[0], one.frames[-1]) for one in tracks] == [(1, 24), (25, 36)]
    assert all(box_iou(one.boxes, true.at(one.frames)).min() > 0.7 for one, true in zip(tracks, truth, strict=True))


def test_faint_boxes_carry_an_actor_on_and_start_none(backbone):
    actors = [(2, 4, ["right"] * 12 + ["down"] * 24), (90, 90, [None] * 36)]
    (track,), truth = tracks_of(backbone, actors, 36, lambda actor, frame: actor or frame >= 16, faint=0.08)
    assert len(track.frames) == 36 and box_iou(track.boxes, truth[0].boxes).min() > 0.7


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """In new.mp4 one square goes right and one down; a third stands by."""
    folder = tmp_path_factory.mktemp("people")
    for number, move in enumerate(["right", "down"] * 2):
        write_scene(folder / f"examples/{move}/{number}.mp4", number, [(30, 30, [move] * 16)], 16)
    actors = [(4, 4, ["right"] * 18), (94, 20, ["down"] * 18), (8, 92, [None] * 18)]
    write_scene(folder / "videos/new.mp4", 9, actors, 18)
    return folder, Recognizer(ExampleSet.read(folder / "examples", backbone="dinov2-small").for_clips(progress=False))


@pytest.mark.parametrize("actor", ["person", "moving"])
def test_a_bystander_gets_no_label_and_each_actor_its_events(home, tmp_path, monkeypatch, detr, actor):
    find_squares(monkeypatch)
    folder, model = home
    found = detect(folder / "videos/new.mp4", model=model, detector=detr, actor=actor, events=tmp_path / "e.csv")
    assert [(one.actor, one.label, len(one.boxes)) for one in found.tubes] == [(1, "right", 18), (2, "down", 18)]
    assert (tmp_path / "e.csv").read_text().splitlines()[2].split(",")[1::4] == ["down", "2"]


def test_names_alone_leave_out_a_bystander_unless_they_name_what_it_does(backbone, encoders, monkeypatch):
    verbs = ["wave", "clap", "stand", "doing", "watch", "talk", "walk", "wait"]

    def embed_text(texts, _):
        return np.float32([[verb in text for verb in verbs] + [0] * 8 for text in texts])

    monkeypatch.setattr("tats.models.names.embed_text", embed_text)
    waving, standing = (Embedded(torch.from_numpy(embed_text([verb], "")), []) for verb in ("wave", "stand"))
    for classes, expected in (("wave,clap", [0, 0]), ("wave,stand", [0, 1])):
        names = ExampleSet.read(None, classes, backbone=[backbone, encoders["xclip"]])
        doubt = Doubt(Recognizer(names.for_clips(progress=False)))
        assert [*doubt.chances(waving), *doubt.chances(standing)] == pytest.approx([1, 0, *expected], abs=0.01)


def test_boxes_go_to_cvat_and_ava_and_come_back(home, tmp_path, monkeypatch, detr):
    find_squares(monkeypatch)
    folder, model = home
    monkeypatch.chdir(folder / "videos")
    found = detect("new.mp4", model=model, detector=detr, output=tmp_path / "boxes.xml")
    tubes = read_truth(tmp_path / "boxes.xml").tubes
    assert [(one.video, one.label, one.frames[0]) for one in tubes] == [("new", "right", 1), ("new", "down", 1)]
    np.testing.assert_allclose(tubes[1].boxes, found.tubes[1].boxes, atol=0.06)
    detect("new.mp4", model=model, detector=detr, output=tmp_path / "ava.csv", format="ava")
    assert [line.split(",")[1] for line in (tmp_path / "ava.csv").read_text().splitlines()] == ["0000", "0001"] * 2
    with pytest.raises(TatsError, match="--root"):
        score(tmp_path / "boxes.xml", tmp_path / "ava.csv")
    (tmp_path / "truth.csv").write_text(
        "".join(f"{row.rsplit(',', 2)[0]},0\n" for row in (tmp_path / "ava.csv").open())
    )
    assert score(tmp_path / "boxes.xml", tmp_path / "truth.csv", root=".").means["frame_map@0.75"] == 100
    assert score(tmp_path / "ava.csv", tmp_path / "truth.csv").means["video_map@0.75"] == 100


def test_a_cvat_track_is_cut_where_it_is_outside_or_changes_action(tmp_path):
    box = '<box frame="{}" outside="{}" xtl="1" ytl="2" xbr="11" ybr="22"><attribute name="action">{}</attribute></box>'
    rows = [(10, 0, "sit"), (11, 0, "sit"), (12, 0, "wave"), (13, 1, "wave"), (15, 0, "wave")]
    tasks = "".join(f"<task><id>{n}</id><size>10</size><source>{n}.mp4</source></task>" for n in (7, 8))
    track = f'<track id="0" label="person" task_id="8">{"".join(box.format(*row) for row in rows)}</track>'
    (tmp_path / "a.xml").write_text(
        f"<annotations><meta><project><tasks>{tasks}</tasks></project></meta>{track}</annotations>"
    )
    tubes = read_truth(tmp_path / "a.xml").tubes
    assert [(one.video, one.label, one.frames.tolist()) for one in tubes] == [
        ("8", "sit", [1, 2]),
        ("8", "wave", [3]),
        ("8", "wave", [6]),
    ]
    assert tubes[0].boxes[0].tolist() == [1, 2, 10, 21]


def test_another_actor_is_another_feature_set_with_five_key_frames_a_second(tmp_path, detr):
    video = write(tmp_path / "a.mp4", scene(0, [], 31, side=32)[0], fps=30)
    shared = {"detector": detr, "short_side": 32, "every": "auto"}
    sets = [
        extract_queries(video, tmp_path / "s", actor=one, **shared).features for one in ("person", "DOG", "dog,person")
    ]
    person, dog, both = (open_queries(tmp_path / "s", one)["a.mp4"] for one in sets)
    np.testing.assert_allclose(person.person + dog.person, 1.08 * both.person, atol=1e-5)
    assert dog.frame_indices.tolist() == [0, 6, 12, 18, 24, 30]
    with pytest.raises(TatsError, match="Did you mean 'dog'"):
        extract_queries(video, tmp_path / "s", actor="dogs", **shared)

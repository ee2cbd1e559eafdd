"""Other trackers: the user's own, imported tracks, and the upstream packages."""

import os
import sys

import numpy as np
import pytest
import torch

from clips import moving_square, texture, write
from tats.errors import TatsError
from tats.extract import extract, track_points
from tats.extract.trackers.upstream import UPSTREAM, import_upstream
from tats.store import open_store, summarise_store

DRIFT = """
import numpy as np

def track(frames, queries):
    age = np.arange(len(frames))[:, None] - queries[:, 0]
    return queries[:, 1:] + age[..., None] * (16, 0), np.ones(age.shape)

def placed(frames, queries, device):
    assert device == "cpu"
    return track(frames, queries)

def wrong(frames, queries):
    return queries, queries
"""


def test_a_users_tracker_is_added_to_a_store_without_new_tokens(few, tmp_path, backbone, monkeypatch):
    (tmp_path / "drift.py").write_text(DRIFT)
    monkeypatch.chdir(tmp_path)
    first = extract(few, "s", backbone=backbone)
    tokens = sorted((tmp_path / "s/features" / first.features[1]).rglob("*"))
    second = extract(few, "s", backbone=backbone, tracker="drift:track")
    assert second.features[1] == first.features[1] and second.extracted == 4
    assert sorted((tmp_path / "s/features" / first.features[1]).rglob("*")) == tokens
    clip = open_store("s", "tracker=drift:track")["left/0.mp4"]
    np.testing.assert_allclose(clip.tracks[:, 0, 0] - clip.tracks[0, 0, 0], clip.frame_indices * 16 * 96 / 512)
    assert not extract(few, "s", backbone=backbone, tracker="drift:placed", device="cpu").failed
    assert "the tracker returned" in extract(few, "s", backbone=backbone, tracker="drift:wrong").failed[0]["error"]


@pytest.mark.parametrize(("name", "message"), [("cotraker3", "cotracker3"), ("absent:f", "absent"), ("npz", "-dir")])
def test_a_tracker_that_cannot_load_stops_the_job_before_any_work(few, tmp_path, backbone, name, message):
    with pytest.raises(TatsError, match=message):
        extract(few, tmp_path / "s", backbone=backbone, tracker=name)
    assert not (tmp_path / "s").exists()


def test_tracks_are_imported_from_npz_and_again_when_the_file_changes(tmp_path, backbone):
    for name in ("good", "absent", "pickled", "short"):
        write(tmp_path / "v" / f"{name}.mp4", moving_square(0, (1, 0), count=15))
    saved = tmp_path / "pips"
    saved.mkdir()
    frames = np.arange(0, 15, 2)
    tracks = np.stack([np.column_stack([3.0 * frames, np.full(8, y)]) for y in (10, 20)], axis=1)
    tracks[:3, 1] = np.nan
    np.savez(saved / "good.mp4.npz", tracks=tracks, frame_indices=frames)
    np.savez(saved / "pickled.mp4.npz", tracks=np.array([{}], object))
    np.savez(saved / "short.mp4.npz", tracks=tracks)
    options = {"backbone": backbone, "tracker": "npz", "tracker_dir": saved}
    report = extract(tmp_path / "v", tmp_path / "s", **options)
    errors = [failure["error"] for failure in report.failed]
    assert "missing" in errors[0] and "plain arrays" in errors[1] and "frames 0 to 7" in errors[2]
    clip = open_store(tmp_path / "s")["good.mp4"]
    assert clip.birth.tolist() == [0, 3] and clip.visible[:, 1].tolist() == [False] * 3 + [True] * 5
    np.testing.assert_allclose(clip.tracks[:, 0], tracks[:, 0], atol=1e-4)

    assert extract(tmp_path / "v", tmp_path / "s", **options).extracted == 0
    np.savez(saved / "good.mp4.npz", tracks=tracks + 1, frame_indices=frames)
    assert extract(tmp_path / "v", tmp_path / "s", **options).extracted == 1
    np.testing.assert_allclose(open_store(tmp_path / "s")["good.mp4"].tracks[:, 0], tracks[:, 0] + 1, atol=1e-4)


@pytest.mark.parametrize("name", UPSTREAM)
def test_adapters_agree_with_the_upstream_code(name, tmp_path, backbone, monkeypatch):
    """With random weights. TATS_UPSTREAM lists checkouts, as PATH lists folders."""
    monkeypatch.setattr(sys, "path", [*sys.path, *os.environ.get("TATS_UPSTREAM", "").split(os.pathsep)])
    try:
        package = import_upstream(name, None)
    except TatsError:
        pytest.skip(f"{UPSTREAM[name].repository} is not installed")
    torch.manual_seed(0)
    width, height = UPSTREAM[name].canvas
    frames = np.stack([np.roll(texture(0, height, width), 3 * t, axis=1) for t in range(3)])
    queries = np.array([[1, 200.5, 40.5], [1, 30.5, 99.5]], np.float32)
    video = torch.tensor(frames[None]).float()
    with torch.no_grad():
        if name == "tapir":
            network = package.TAPIR(pyramid_level=1).eval()
            output = network(video / 255 * 2 - 1, torch.tensor([[[1, 40.5, 200.5], [1, 99.5, 30.5]]]))
            expected = output["tracks"][0].permute(1, 0, 2)
            seen = ((1 - output["occlusion"].sigmoid()) * (1 - output["expected_dist"].sigmoid()))[0].T > 0.5
        else:
            v2 = name == "cotracker2"
            predictor = package.CoTrackerPredictor(checkpoint=None, v2=v2, window_len=8 if v2 else 60)
            network = predictor.model
            tracks, seen = predictor(video.permute(0, 1, 4, 2, 3), torch.tensor([[[1, 200.0, 40], [1, 30, 99]]]))
            expected, seen = tracks[0] + 0.5, seen[0]
    torch.save(network.state_dict(), tmp_path / UPSTREAM[name].weights_url.rpartition("/")[2])

    xy, visible = track_points(frames, queries, name, str(tmp_path))
    np.testing.assert_allclose(xy[1:], expected[1:], atol=0.05)
    assert (visible[1:] == seen[1:].numpy()).all() and not visible[0].any()
    if name != "tapir":  # Its frames are encoded once, whatever the number of seed frames.
        both, _ = track_points(frames, np.concatenate([[[0, 9, 9]], queries]), name, str(tmp_path))
        np.testing.assert_allclose(both[:, 1:], xy, atol=1e-3)
    for count in (1, 2):
        write(tmp_path / "v" / f"{count}.mp4", frames[:count])
    extract(tmp_path / "v", tmp_path / "s", backbone=backbone, tracker=name, tracker_dir=tmp_path, frames=2, grid=2)
    assert summarise_store(tmp_path / "s")["videos"] == 2

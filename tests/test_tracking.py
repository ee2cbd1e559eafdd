"""Tracks and visibility on clips whose motion is known."""

import cv2
import numpy as np
import pytest

from clips import SHARED, needs_shared, texture, write
from tats.benchmarks.tracking import badja_accuracy
from tats.errors import TatsError
from tats.extract import extract, track_points
from tats.extract.points import distinct_tracks
from tats.store import open_store

STEPS = np.arange(16)[:, None]


def grid_queries(width, height, spacing=12):
    x, y = np.meshgrid(np.arange(10, width - 9, spacing), np.arange(10, height - 9, spacing))
    return np.column_stack([np.zeros(x.size), x.ravel(), y.ravel()]).astype(np.float32)


def panning(width, height, dx, dy, seed=0):
    scene = texture(seed, height + 200, width + 200, blur=3)
    return np.stack([scene[100 - dy * t :][:height, 100 - dx * t :][:, :width] for t in range(16)])


@pytest.mark.parametrize(("width", "height", "dx", "dy"), [(320, 240, 3, -2), (160, 288, -1, 4)])
def test_a_pan_is_followed_and_points_that_leave_are_hidden(width, height, dx, dy):
    queries = grid_queries(width, height)
    xy, visible = track_points(panning(width, height, dx, dy), queries)
    truth = queries[:, 1:] + STEPS[..., None] * (dx, dy)
    margin = np.minimum(truth, (width, height) - truth).min(axis=-1)
    error = np.linalg.norm(xy - truth, axis=-1)[margin > 6]
    assert np.median(error) < 0.7 and np.quantile(error, 0.98) < 2.5
    assert visible[margin > 6].mean() > 0.98 and visible[margin < -3].mean() < 0.02


def test_covered_background_is_hidden_and_stays_put_while_the_cover_is_followed():
    frames = np.repeat(texture(0, 256, 256, blur=3)[None], 16, axis=0)
    for t, frame in enumerate(frames):
        frame[90:154, 10 + 8 * t : 74 + 8 * t] = texture(1, 64, 64, blur=3)
    queries = grid_queries(256, 256, 6)
    x, y = queries[:, 1], queries[:, 2]
    xy, visible = track_points(frames, queries)
    band = (y > 96) & (y < 148)
    riding, ahead = band & (x > 16) & (x < 68), band & (x > 110)
    covered = ahead & (x > 16 + 8 * STEPS) & (x < 68 + 8 * STEPS)
    assert np.abs(xy[-1, riding] - queries[riding, 1:] - (120, 0)).max() < 3 and visible[:, riding].all()
    assert visible[covered].mean() < 0.1 and visible[:, (y < 80) | (y > 165)].all()
    assert np.median(np.abs(xy[-1, ahead] - queries[ahead, 1:])) < 1


def test_a_point_waits_unseen_until_its_frame():
    xy, visible = track_points(panning(128, 128, 2, 0), [[5, 40, 60]])
    assert visible[:, 0].tolist() == [False] * 5 + [True] * 11
    np.testing.assert_allclose(xy[:, 0], np.column_stack([40 + 2 * (STEPS - 5).clip(0), np.full(16, 60)]), atol=1)


def test_tracks_end_at_a_cut_and_new_ones_start_after_it(tmp_path, backbone):
    frames = np.concatenate([panning(128, 96, 0, 0, seed=0)[:11], panning(128, 96, 0, 0, seed=1)[:11]])
    extract(write(tmp_path / "cut.mp4", frames), tmp_path / "s", backbone=backbone)
    clip = open_store(tmp_path / "s")["cut.mp4"]
    assert np.bincount(clip.birth).tolist() == [256, 0, 0, 0, 256]
    assert (clip.visible == ((np.arange(8)[:, None] >= 4) == (clip.birth == 4))).all()


def test_stored_tracks_are_in_source_pixels_whatever_the_resolution(tmp_path, backbone):
    frames = panning(192, 128, 4, 0)
    for scale in (1, 4):
        write(tmp_path / "v" / f"{scale}.mp4", [cv2.resize(frame, None, fx=scale, fy=scale) for frame in frames])
    extract(tmp_path / "v", tmp_path / "s", backbone=backbone)
    small, large = (open_store(tmp_path / "s")[f"{scale}.mp4"] for scale in (1, 4))
    assert 256 < len(small.birth) < 500 and len(large.birth) == pytest.approx(len(small.birth), rel=0.1)
    for clip, scale in ((small, 1), (large, 4)):
        lasting = clip.visible.all(axis=0)
        moved = np.median(clip.tracks[:, lasting] - clip.tracks[0, lasting], axis=1) / scale
        np.testing.assert_allclose(moved, 4 * clip.frame_indices[:, None] * (1, 0), atol=1)
        np.testing.assert_allclose(clip.paths[::3], clip.tracks, atol=0.1 * scale)
        assert not clip.visible[np.arange(8)[:, None] < clip.birth].any()


def test_only_a_track_that_stays_near_a_visible_older_one_is_a_duplicate():
    old, parting = [[0.5, 0.5]] * 3, [[0.5, 0.5], [0.5, 0.5], [0.9, 0.5]]
    hidden = [[0.1, 0.1]] * 3
    xy = np.array([old, hidden, old, parting, hidden]).swapaxes(0, 1)
    visible = np.ones((3, 5), bool)
    visible[1:, 1] = False
    assert distinct_tracks(xy, visible, np.array([0, 0, 1, 1, 1]), 16).tolist() == [True, True, False, True, True]


@pytest.mark.parametrize("queries", [[[0, 1]], [[4, 1, 1]], [[0.5, 1, 1]], [[0, np.nan, 1]]])
def test_bad_queries_are_refused(queries):
    with pytest.raises(TatsError, match=r"quer"):
        track_points(np.zeros((4, 8, 8, 3), np.uint8), queries)


def test_no_queries_and_blank_frames_are_fine():
    frames = np.zeros((3, 5, 7, 3), np.uint8)
    assert track_points(frames, np.zeros((0, 3)))[0].shape == (3, 0, 2)
    xy, visible = track_points(frames, [[0, 2, 2]])
    assert visible.all() and np.allclose(xy, 2)


@needs_shared
def test_real_animals_are_tracked():
    assert badja_accuracy(SHARED / "badja", "flow")["within_16_px"] > 65
    assert badja_accuracy(SHARED / "badja", "flow-fast")["within_16_px"] > 62

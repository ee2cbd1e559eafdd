"""Tracks and visibility on clips whose motion is known."""

import cv2
import numpy as np
import pytest
import torch

from benchmarks.accuracy.tracking import badja_accuracy
from clips import SHARED, needs_shared, texture, write
from tats.errors import TatsError
from tats.extract import clip_from_frames, extract, track_points
from tats.extract.trackers.points import distinct_tracks, seed_grid
from tats.store import FeatureSet, open_store
from tats.train.run import untrained_model

TINY_TOKENS = {"frames": 8, "image_size": 224, "patch_size": 14, "channels": 32}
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
    rng, birth = np.random.default_rng(0), np.repeat(np.arange(4), 25)
    walks = rng.normal(0, 0.05, (5, 100, 2)) * (np.arange(5)[:, None] > birth)[..., None]
    xy, visible = np.tile(seed_grid(5), (4, 1)) + walks.cumsum(axis=0), rng.random((5, 100)) < 0.8
    expected = birth == 0
    for new in np.flatnonzero(birth):
        near = np.linalg.norm(xy - xy[:, [new]], axis=-1)[birth[new] :].max(axis=0) < 0.75 / 5
        expected[new] = not (near & expected & (birth < birth[new]) & visible[birth[new]]).any()
    got = distinct_tracks(torch.tensor(xy)[None].mT, torch.tensor(visible)[None], 5)[0]
    assert got.tolist() == expected.tolist() and 35 < expected.sum() < 90


def passing_square(background, step=3, count=22):
    frames = np.repeat(background[None], count, axis=0)
    for t, frame in enumerate(frames):
        frame[44:84, 10 + step * t : 50 + step * t] = texture(1, 40, 40) // 2
    return frames


def test_points_on_a_blank_background_stay_put_when_an_actor_passes():
    queries = grid_queries(160, 128, 5)
    x, y = queries[:, 1], queries[:, 2]
    xy, visible = track_points(passing_square(np.full((128, 160, 3), 210, np.uint8)), queries)
    moved, band = xy[-1] - queries[:, 1:], (y > 46) & (y < 82)
    assert (np.abs(moved[(x > 60) | (y < 38) | (y > 90)]).max(axis=1) < 1).mean() > 0.98
    assert np.median(moved[band & (x > 12) & (x < 48), 0]) == pytest.approx(63, abs=1)
    assert (
        visible[-1, band & (x > 76) & (x < 110)].mean() < 0.1 and visible[-1, band & (x > 56) & (x < 68)].mean() > 0.9
    )


@pytest.mark.parametrize(("gain", "offset"), [(1, 40), (0.6, 0), (1.3, -25)])
def test_a_change_of_light_is_neither_motion_nor_a_cut(gain, offset):
    frames, queries = passing_square(texture(0, 128, 160) // 2 + 60), grid_queries(160, 128, 6)
    steady_xy, steady_visible = track_points(frames, queries)
    frames[11:] = (frames[11:] * float(gain) + offset).clip(0, 255)
    xy, visible = track_points(frames, queries)
    assert (np.abs(xy - steady_xy).max(axis=(0, 2)) < 1).mean() > 0.93 and (visible == steady_visible).mean() > 0.97


@pytest.mark.parametrize("blocks", [1, 8, 16])
def test_a_blinking_overlay_is_not_motion(backbone, blocks):
    frames = passing_square(texture(0, 128, 160) // 2 + 60, step=2, count=40)
    for t, frame in enumerate(frames):
        frame[:13] = np.repeat([255 * (t >> bit % 6 & 1) for bit in range(blocks)], 160 // blocks)[:, None]
    clip = clip_from_frames(frames, fps=25, backbone=backbone)
    weights = untrained_model(FeatureSet("tokens", TINY_TOKENS)).point_weights(clip)
    assert weights[clip.tracks[0, :, 1] < 24].sum() < 0.05 * weights.sum()
    assert (clip.flow[..., 4] * (clip.flow[..., 1] < 0.2)).sum() < 0.05 * clip.flow[..., 4].sum()


def test_a_long_video_is_tracked_across_its_stretches():
    scene = texture(0, 128, 400, blur=3)
    xy, visible = track_points(
        np.stack([scene[:, t // 2 : t // 2 + 128] for t in range(140)]), [[3, 120, 60], [70, 99, 9]]
    )
    np.testing.assert_allclose(xy[-1], [[120 - 68, 60], [99 - 34, 9]], atol=1.5)
    assert visible.sum(axis=0).tolist() == [137, 70]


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
    assert badja_accuracy(SHARED / "badja", "flow")["within_16_px"] >= 68
    assert badja_accuracy(SHARED / "badja", "flow-fast")["within_16_px"] > 60

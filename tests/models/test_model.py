"""Properties that both recipes' models must have."""

from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pytest
import torch

from tats.models.default import DefaultModel
from tats.models.distance import bi_mhm, episode_logits
from tats.models.head import ridge_scores
from tats.models.model import TokenShape
from tats.models.paper import PaperModel
from tats.models.points.camera import analyse_motion
from tats.models.points.moving_tokens import gather_moving
from tats.models.points.playing import BACKWARDS
from tats.models.points.selection import SELECTIONS, PointSettings, select_points
from tats.models.points.tokens import gather, track_cells
from tats.models.streams.transformer import width_for
from tats.store import open_store
from tats.train.settings import PAPER

ALL_POINTS = PointSettings(points=600, selection="random")


@pytest.fixture(scope="module")
def clip(store):
    return open_store(store)["right/0.mp4"]


@pytest.fixture(params=[PaperModel, DefaultModel])
def model(request, store, monkeypatch):
    for module in ("paper", "default"):
        monkeypatch.setattr(f"tats.models.{module}.compute_dtype", lambda device: torch.float32)
    torch.manual_seed(0)
    opened = open_store(store)
    built = request.param(TokenShape.of(opened.tokens), ALL_POINTS, 3).eval().requires_grad_(False)
    built.calibrate(lambda: (opened[name] for name in opened.ids[:8]))
    return built


def prepared(model, clip, seed=0):
    tats = model.prepare(clip, np.random.default_rng(seed), augment=False)
    return type(tats).stack([tats])


def outputs(model, batch):
    return torch.cat([model.embed(batch).flatten(), model(batch)[1].flatten()])


def test_unborn_points_cannot_change_any_output(model, clip):
    batch = prepared(model, clip)
    assert (clip.birth > 0).sum() > 10 and len(clip.birth) < ALL_POINTS.points
    noisy = replace(batch, cells=torch.where(batch.live, batch.cells, 7))
    if isinstance(model, PaperModel):  # Its batch holds a token for each point.
        codes, scale = torch.where(batch.live[..., None], batch.codes, 99), torch.where(batch.live, batch.scale, 50.0)
        noisy = replace(noisy, codes=codes, scale=scale)
    assert torch.equal(outputs(model, noisy), outputs(model, batch))
    unborn = np.arange(len(clip.paths))[:, None, None] < 3 * clip.birth[:, None]
    elsewhere = replace(clip, tracks=np.where(unborn[::3], 5, clip.tracks), paths=np.where(unborn, 5, clip.paths))
    torch.testing.assert_close(outputs(model, prepared(model, elsewhere)), outputs(model, batch))
    louder = replace(batch, scale=batch.scale * torch.rand(batch.scale.shape))
    assert not torch.allclose(outputs(model, louder), outputs(model, batch), atol=1e-3)


def test_point_order_does_not_matter(model, clip):
    first, second = prepared(model, clip, seed=0), prepared(model, clip, seed=1)
    assert not torch.equal(first.cells, second.cells)
    torch.testing.assert_close(outputs(model, first), outputs(model, second), atol=1e-4, rtol=0)


def test_a_clips_embedding_does_not_depend_on_its_batch(model, store):
    clips = [
        model.prepare(open_store(store)[name], np.random.default_rng(0), augment=False)
        for name in ("up/0.mp4", "left/1.mp4")
    ]
    stack = type(clips[0]).stack
    torch.testing.assert_close(model.embed(stack(clips))[1], model.embed(stack(clips[1:]))[0], atol=1e-4, rtol=0)


def test_clips_where_nothing_moves_or_shows_give_finite_outputs(model, clip):
    still = replace(clip, paths=np.repeat(clip.paths[:1], len(clip.paths), axis=0), path_seconds=0 * clip.path_seconds)
    hidden = replace(clip, visible=clip.visible & False, path_visible=clip.path_visible & False)
    for case in (still, hidden):
        assert outputs(model, prepared(model, case)).isfinite().all()


def test_no_tensor_is_left_on_the_cpu(model, clip, monkeypatch):
    """The meta device, like a GPU, refuses to mix with the CPU."""
    for module in ("paper", "default"):
        monkeypatch.setattr(f"tats.models.{module}.autocast", lambda *_: nullcontext())
    batch = prepared(model, clip).to(torch.device("meta"))
    embedding = model.to("meta").embed(batch)[None]
    assert model.similarities(embedding, embedding).shape == (1, 1, 1, len(model.stream_shapes))


@pytest.mark.parametrize("channels", [384, 768, 1024])
def test_the_default_model_grows_with_the_data_to_the_papers_size(channels):
    def size(model):
        return sum(weight.numel() for weight in model.parameters())

    shape = TokenShape(8, 256, channels)
    small, large = (DefaultModel(shape, ALL_POINTS, 64, width=width_for(clips, channels)) for clips in (500, 67_000))
    assert size(small) < 200_000 and size(large) >= size(PaperModel(shape, PAPER.points, 64))


def test_the_paper_model_has_the_papers_size():
    model = PaperModel(TokenShape(8, 256, 768), PAPER.points, 64)
    assert sum(weight.numel() for weight in model.parameters()) == 10_887_232


def test_bi_mhm_gives_hand_computed_values():
    east, north, west, between = [1.0, 0.0], [0.0, 1.0], [-1.0, 0.0], [0.6, 0.8]
    query = torch.tensor([[[east, north]]])
    support = torch.tensor([[[north, east], [east, east], [west, between]]])
    # Second: (0 + 1) / 2 + (0 + 0) / 2. Third: (0.4 + 0.2) / 2 + (1 + 0.2) / 2.
    torch.testing.assert_close(bi_mhm(query, support), torch.tensor([[[0.0, 0.5, 0.9]]]))


def test_shots_are_averaged_as_distances():
    logits = episode_logits(torch.tensor([[[0.0, 0.5, 0.9]]]), torch.tensor([0, 0, 1]), frames=8)
    torch.testing.assert_close(logits, torch.tensor([[[-2.0, -7.2]]]))


def test_a_token_comes_from_the_patch_that_holds_the_point(clip):
    xy = np.array([[0, 0], [19.9, 14.9], [20, 15], [319.9, 239.9], [-50, 500], [165, 7]])
    assert replace(clip, size=(320, 240)).patch_cells(xy).tolist() == [0, 0, 17, 255, 240, 8]
    point = int(np.flatnonzero(clip.birth == 2)[0])
    tats = gather(clip, *track_cells(clip, np.array([point]), 2))
    col, row = (clip.tracks[5, point] // 6).astype(int)
    np.testing.assert_array_equal(tats.tokens()[5, 0], clip.tokens[5, row, col])
    assert tats.live.T.tolist() == [[False] * 2 + [True] * 6, [False] * 8]


@pytest.mark.parametrize("selection", SELECTIONS)
def test_selections_give_distinct_points_and_all_but_random_favour_the_few_that_move(clip, selection):
    rng = np.random.default_rng(0)
    moved = np.abs(clip.tracks[-1] - clip.tracks[0]).sum(axis=1) > 5
    points = select_points(clip, PointSettings(points=32, selection=selection), rng)
    assert len(set(points)) == 32 and (moved[points].mean() > 0.5) == (selection != "random")
    first = select_points(clip, PointSettings(points=32, selection=selection, seed_frames="first"), rng)
    assert not clip.birth[first].any()


def test_camera_motion_is_taken_out(clip):
    steps = np.arange(len(clip.paths), dtype=np.float32)[:, None, None]
    filmed = replace(clip, paths=(clip.paths - 48) * (1 + 0.004 * steps) + 48 + steps * np.float32([1.5, -0.5]))
    np.testing.assert_allclose(analyse_motion(filmed).salience, analyse_motion(clip).salience, atol=3e-3)
    assert analyse_motion(clip).salience.max() > 0.012


def test_reversing_plays_tokens_and_motion_backwards(clip):
    motion, points = analyse_motion(clip), np.arange(50)
    ahead, back = gather_moving(clip, motion, points, 50), gather_moving(clip, motion, points, 50, playing=BACKWARDS)
    assert torch.equal(back.codes, ahead.codes.flip(0)) and torch.equal(back.moves, -ahead.moves.flip(0))


def test_many_examples_of_one_class_do_not_outvote_a_lone_one():
    support = torch.nn.functional.normalize(torch.tensor([[1.0, 0]] * 20 + [[0, 1.0]]), dim=1)
    query = torch.nn.functional.normalize(torch.tensor([[1, 1.05], [1.05, 1]]), dim=1)
    scores = ridge_scores((query @ support.T)[None], (support @ support.T)[None], torch.tensor([0] * 20 + [1]))
    assert scores[0].argmax(dim=1).tolist() == [1, 0]

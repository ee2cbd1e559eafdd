"""The paper's parts: shift, matching, the set loss and linking."""

from itertools import permutations

import numpy as np
import pytest
import torch

from tats.errors import TatsError
from tats.stad.detr.set_loss import assign, box_loss, overlaps, set_loss
from tats.stad.detr.shift import match_queries, shift, tiles, untiled
from tats.stad.tubes.linking import Step, link
from tats.stad.tubes.tracks import Track
from tats.stad.tubes.trimming import Trim, trimmed_tubes


def randn(seed, *shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


@pytest.mark.parametrize(("fraction", "width"), [(1 / 8, 2), (1 / 4, 4)])
def test_the_plain_shift_and_identity_matches(fraction, width):
    queries = randn(0, 2, 8, 5, 16)
    plain = shift(queries, fraction)
    assert torch.equal(plain[:, 1:, :, :width], queries[:, :-1, :, :width])
    assert torch.equal(plain[:, :-1, :, width : 2 * width], queries[:, 1:, :, width : 2 * width])
    assert torch.equal(plain[..., 2 * width :], queries[..., 2 * width :])
    assert not plain[:, 0, :, :width].any() and not plain[:, -1, :, width : 2 * width].any()
    assert torch.equal(shift(queries, fraction, torch.arange(5).expand(2, 8, 5)), plain)


@pytest.mark.parametrize("frame", [0, 3, 7])
def test_permuting_one_frames_queries_only_permutes_its_outputs(frame):
    queries, order = randn(frame, 8, 9, 16), torch.from_numpy(np.random.default_rng(frame).permutation(9))
    shuffled = queries.clone()
    shuffled[frame] = queries[frame, order]
    expected, got = (shift(clip[None], 1 / 4, match_queries(clip)[None])[0] for clip in (queries, shuffled))
    expected[frame] = expected[frame, order]
    assert torch.equal(got, expected)
    assert not torch.equal(shift(shuffled[None], 1 / 4)[0], got)


@pytest.mark.parametrize("seed", range(20))
def test_matching_equals_brute_force(seed):
    queries = randn(seed, 2, 2 + seed % 5, 4) * randn(seed + 99, 2, 2 + seed % 5, 1).exp()
    cosines = torch.cosine_similarity(queries[0, :, None], queries[1], dim=-1).numpy()
    best = max(permutations(range(len(cosines))), key=lambda order: cosines[range(len(order)), order].sum())
    assert match_queries(queries).tolist() == [list(best), list(range(len(best)))]


@pytest.mark.parametrize("frames", [1, 5, 8, 9, 16, 21])
def test_tiles_cover_each_frame(frames):
    assert untiled(torch.from_numpy(tiles(frames)), frames).tolist() == list(range(frames))
    assert (np.diff(tiles(frames)) == 1).all() and tiles(frames).shape[1] == min(frames, 8)


def test_the_set_loss_is_transformers():
    from transformers.loss.loss_for_object_detection import HungarianMatcher, ImageLoss

    logits, boxes = randn(0, 3, 7, 5), 0.2 + 0.4 * randn(1, 3, 7, 4).sigmoid()
    wanted, classes = 0.2 + 0.4 * randn(2, 3, 2, 4).sigmoid(), torch.tensor([[1, 3], [-1, -1], [-1, 0]])
    targets = [{"class_labels": c[c >= 0], "boxes": b[c >= 0]} for c, b in zip(classes, wanted, strict=True)]
    theirs = ImageLoss(HungarianMatcher(1, 5, 2), 4, 0.1, ["labels", "boxes"])(
        {"logits": logits, "pred_boxes": boxes}, targets
    )
    expected = theirs["loss_ce"] + 5 * theirs["loss_bbox"] + 2 * theirs["loss_giou"]
    assert set_loss(logits, boxes, lambda same: same, wanted, classes) == pytest.approx(float(expected), rel=1e-5)


def test_awkward_boxes_train_and_a_nan_is_named():
    logits, boxes = randn(0, 1, 2, 3), randn(1, 1, 2, 4).sigmoid()
    crowd = torch.tensor([[[0.5, 0.5, 0, 0], [0.2, 0.2, 0.1, 0.1], [0.7, 0.7, 0.2, 0.2]]])
    assert assign(logits, boxes, crowd, torch.tensor([[0, 1, 1]])).shape == (3, 2)
    assert box_loss(crowd, crowd).isfinite().all() and overlaps(crowd, crowd)[0][0, 1] == pytest.approx(1)
    assert set_loss(logits, boxes, lambda same: same, crowd, torch.full((1, 3), -1)).isfinite()
    with pytest.raises(TatsError, match="not a number"):
        assign(logits * torch.nan, boxes, crowd, torch.tensor([[0, 1, 1]]))


def test_linking_follows_overlap_over_a_short_gap_only():
    def step(*lefts):
        boxes = np.array([[left, 0, left + 9, 9] for left in lefts], float).reshape(-1, 4)
        return Step(boxes, boxes, np.full(len(lefts), 0.5))

    steps = [step(0, 50), step(51, 1), step(), step(2), step(), step(), step(2)]
    assert link(steps, 0.2, most_skipped=1) == [[(0, 0), (1, 1), (3, 0)], [(0, 1), (1, 0)], [(6, 0)]]


def test_tubes_are_trimmed_and_a_brief_doubt_changes_no_label():
    scores = np.zeros((60, 2))
    scores[5:30, 0], scores[:, 1], scores[40:, 1] = 0.9, 0.05, 0.8
    scores[15:20] = 0.35, 0.45
    track = Track(7, np.arange(60) + 1, np.tile([0.0, 0, 9, 9], (60, 1)), scores)
    tubes = trimmed_tubes("v", [track], ["a", "b"], Trim(0.2, best_only=True), fps=12)
    assert [(one.label, one.frames[0], one.frames[-1], one.actor) for one in tubes] == [
        ("a", 6, 30, 7),
        ("b", 41, 60, 7),
    ]

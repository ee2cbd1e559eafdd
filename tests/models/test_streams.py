"""The default model sees order and direction where they matter, and not the room."""

import numpy as np
import pytest
import torch

from clips import moving_square
from tats.checkpoints.encoders import FAMILIES, dinov2
from tats.extract import clip_from_frames
from tats.models.default import DefaultModel
from tats.models.head import mixed_scores
from tats.models.mixer import Mixer, shipped
from tats.models.model import TokenShape
from tats.models.points.playing import AS_FILMED, BACKWARDS, MIRRORED
from tats.models.points.selection import USUAL_POINTS
from tats.models.streams import STREAMS
from tats.store import open_store
from tats.train.data.copies import with_copies
from tats.train.data.episodes import Episodes
from tats.train.run import untrained_model
from tats.train.scoring import all_similarities, embed_clips, embed_in_memory

CPU, NAMES = torch.device("cpu"), [stream.name for stream in STREAMS]


@pytest.fixture(scope="module")
def squares(store):
    opened = open_store(store)
    model = untrained_model(opened.tokens)
    return model, lambda *ids, playing=AS_FILMED: embed_clips(
        opened, [f"{one}.mp4" for one in ids], model, CPU, playing
    )


def guesses(model, queries, supports, classes):
    across, among = (all_similarities(model, clips, supports)[None] for clips in (queries, supports))
    return model.logits(across, among, torch.tensor(classes))[0].argmax(dim=1).tolist()


@pytest.mark.parametrize(
    ("playing", "opposite", "same"),
    [
        (BACKWARDS, ["trend", "rise", "timing"], ["look", "change", "sweep", "rhythm"]),
        (MIRRORED, ["heading"], ["look", "change", "trend", "sweep", "gait", "rhythm", "rise", "timing"]),
    ],
)
def test_each_stream_is_the_same_or_the_opposite_for_a_copy(squares, playing, opposite, same):
    model, embed = squares
    cosines = dict(
        zip(NAMES, all_similarities(model, embed("dive/0"), embed("dive/0", playing=playing))[0, 0, 2:], strict=True)
    )
    assert all(cosines[name] < -0.7 for name in opposite) and all(cosines[name] > 0.9 for name in same), cosines


@pytest.mark.parametrize(("first", "second"), [("up", "down"), ("left", "right")])
def test_one_shot_tells_opposite_directions_apart(squares, first, second):
    model, embed = squares
    queries = embed(*(f"{label}/{number}" for label in (first, second) for number in (1, 2, 3)))
    assert guesses(model, queries, embed(f"{first}/0", f"{second}/0"), [0, 1]) == [0, 0, 0, 1, 1, 1]


def test_an_action_may_face_both_ways():
    def embedded(*moves):
        clips = [clip_from_frames(moving_square(seed, move), fps=12, backbone="dinov2-small") for seed, move in moves]
        return embed_in_memory(clips, model, CPU)

    model = DefaultModel(TokenShape(8, 256, 384), USUAL_POINTS, 0)
    supports, queries = embedded((0, (1, 0)), (1, (1, 1)), (2, (0, -1))), embedded((3, (-1, 0)), (4, (-1, 1)))
    assert guesses(model, queries, supports, [0, 1, 2]) == [0, 1]


def test_a_query_is_not_matched_by_its_room():
    """The examples' rooms are unrelated. The query moves like the first, in the second's room."""
    mixer = Mixer(NAMES, dinov2.FAMILY.unrelated)
    looks, moves = [0, 1, 2 + NAMES.index("look")], [2 + NAMES.index(name) for name in ("sweep", "gait", "rhythm")]
    unrelated = torch.tensor([0.16, 0.33, 0.3, 0.1, 0, 0.6, 0.78, 0.9, 0, 0, 0])
    among = unrelated.repeat(1, 2, 2, 1)
    among[0, 0, 0] = among[0, 1, 1] = 1
    across = unrelated.repeat(1, 1, 2, 1)
    across[0, 0, 1, looks] = 0.95
    across[0, 0, 0, moves] = 0.97
    classes = torch.tensor([0, 1])
    assert mixed_scores(mixer, mixer.read(among, classes), across, among, classes).argmax() == 0


def test_the_mix_does_not_depend_on_how_far_apart_an_encoder_puts_scenes():
    classes, among = torch.arange(3), torch.rand(4, 3, 3, 2 + len(NAMES), generator=torch.Generator().manual_seed(0))
    weights = []
    for unrelated in (family.unrelated for family in FAMILIES):
        floor, mixer = torch.tensor([unrelated.scene, unrelated.layout] + [0] * len(NAMES)), Mixer(NAMES, unrelated)
        weights.append(mixer(mixer.read(floor + (1 - floor) * among, classes)))
    assert all(torch.allclose(one, weights[0], atol=1e-5) for one in weights)


def test_shots_shift_the_weight_to_streams_that_tell_the_classes_apart():
    classes, mixer = torch.tensor([0, 0, 0, 1, 1, 1]), Mixer(NAMES, dinov2.FAMILY.unrelated)
    plain = torch.full((1, 6, 6, 2 + len(NAMES)), 0.5).where(~torch.eye(6, dtype=torch.bool)[..., None], 1)
    telling = plain.clone()
    telling[0, :, :, 2 + NAMES.index("gait")] += 0.4 * ((classes[:, None] == classes) & ~torch.eye(6, dtype=torch.bool))
    before, after = (mixer(mixer.read(among, classes))[0, NAMES.index("gait")] for among in (plain, telling))
    assert after > 1.5 * before


def test_the_shipped_mixer_has_every_stream_and_no_other():
    assert list(shipped()["streams"]) == [*NAMES, "transformer"]


def test_copies_are_extra_classes_of_the_same_clips():
    drawn = Episodes(np.array([[0, 1, 2]]), np.array([[[0], [1], [2]]]), np.arange(3, 9).reshape(1, 3, 2))
    episodes = [with_copies(drawn, np.random.default_rng(seed), copies=True, reversible=False) for seed in range(40)]
    assert {episode.way for episode in episodes} == {3, 4, 5} and len(
        {one for episode in episodes for one in episode.playings}
    ) == 4
    episode = next(episode for episode in episodes if episode.way == 4)
    assert episode.clips.tolist() == [0, 1, 2, 0, 3, 4, 5, 6, 7, 8, 3, 4]
    assert (
        episode.copied
        == [one != AS_FILMED for one in episode.playings]
        == [False] * 3 + [True] + [False] * 6 + [True] * 2
    )

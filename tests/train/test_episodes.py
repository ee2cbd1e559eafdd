"""Episodes, splits and scoring."""

import numpy as np
import pytest
import torch

from tats.errors import TatsError
from tats.sources.origins import Origins
from tats.store import open_store
from tats.train import scoring
from tats.train.data.episodes import Pool, draw_episodes, make_pool
from tats.train.data.splits import given_splits, seeded_splits
from tats.train.run import untrained_model
from tats.train.settings import EpisodeShape

SIZES = np.array([5, 40, 6, 9, 5, 17])


def pool_with(groups):
    ids, whole = list(range(SIZES.sum())), [None] * SIZES.sum()
    return Pool(list("abcdef"), ids, SIZES, Origins.of([*map(str, ids)], whole, whole, [*map(str, groups)]))


def draw(pool, shape, count=1000, seed=0):
    return draw_episodes(pool, shape, count, np.random.default_rng(seed))


def test_episodes_are_seeded_with_distinct_classes_and_clips():
    pool, shape = pool_with(np.arange(SIZES.sum())), EpisodeShape(way=5, shot=2, queries=3)
    drawn = draw(pool, shape)
    clips = np.concatenate([drawn.support, drawn.query], axis=2)
    assert all(len(set(row)) == 5 for row in drawn.classes)
    assert all(len(set(episode.ravel())) == 25 for episode in clips)
    assert (pool.class_of[clips] == drawn.classes[..., None]).all()
    assert set(drawn.query.ravel()) == set(drawn.support.ravel()) == set(pool.ids)
    np.testing.assert_allclose(np.bincount(drawn.classes.ravel()) / 1000, 5 / 6, atol=0.04)
    assert (draw(pool, shape).query == drawn.query).all() and (draw(pool, shape, seed=1).query != drawn.query).any()


def test_no_query_meets_a_support_clip_of_its_group():
    groups = np.concatenate([np.arange(size) % 9 for size in SIZES])
    drawn = draw(pool_with(groups), EpisodeShape(way=3, shot=2))
    for support, query in zip(drawn.support, drawn.query, strict=True):
        assert not set(groups[support].ravel()) & set(groups[query].ravel())
    with pytest.raises(TatsError, match="too few groups"):
        draw(pool_with(0 * groups), EpisodeShape(way=3, shot=2))


@pytest.mark.parametrize(
    ("count", "way", "sizes"),
    [(100, None, [64, 12, 24]), (10, None, [5, 0, 5]), (6, None, [3, 0, 3]), (3, None, [3, 0, 0]), (8, 2, [4, 2, 2])],
)
def test_seeded_splits_divide_the_classes(count, way, sizes):
    labels = [f"c{number}" for number in range(count)]
    classes = seeded_splits(labels, way, 0).classes
    assert [len(part) for part in classes.values()] == sizes
    assert sorted(label for part in classes.values() for label in part) == sorted(labels)


def test_a_splits_file_is_read_as_saved_and_checked(store, tmp_path):
    def read(text):
        (tmp_path / "splits.csv").write_text(text)
        return given_splits(open_store(store), tmp_path / "splits.csv").classes

    assert read("Splits\n\nLabel;Split\nUP;Train\n\nleft ;test\n") == {"train": ["up"], "val": [], "test": ["left"]}
    with pytest.raises(TatsError, match=r"line 3: the class 'up' is in both train and test"):
        read("label,split\nup,train\nup,test\n")
    with pytest.raises(TatsError, match=r"line 2: .* no class 'lefft'.*Did you mean 'left'"):
        read("label,split\nlefft,train\n")


def test_batched_scoring_equals_scoring_each_query_alone(store, monkeypatch):
    opened = open_store(store)
    model, pool = untrained_model(opened.tokens), make_pool(opened, sorted(set(opened.labels)))
    embeddings = scoring.embed_clips(opened, pool.ids, model, torch.device("cpu"))
    embeddings += 0.15 * torch.randn(embeddings.shape, generator=torch.Generator().manual_seed(0))
    drawn, classes = draw(pool, EpisodeShape(way=3, shot=2), count=30), torch.arange(3).repeat_interleave(2)
    right = np.zeros((30, 3))
    for episode, slot in np.ndindex(30, 3):
        support, query = embeddings[drawn.support[episode].ravel()][None], embeddings[drawn.query[episode, slot]][None]
        logits = model.logits(model.similarities(query, support), model.similarities(support, support), classes)
        right[episode, slot] = 100 * (logits.argmax() == slot)
    assert 20 < right.mean() < 100
    for most_bytes in (0, 10**8):
        monkeypatch.setattr(scoring, "_MOST_HELD_BYTES", most_bytes)
        score = scoring.score_episodes(model, embeddings, pool, drawn)
        assert score.accuracy == pytest.approx(right.mean(), abs=0.01)
        assert score.ci95 == pytest.approx(1.96 * right.mean(axis=1).std(ddof=1) / 30**0.5, abs=0.01)
        assert score.per_class["up"] == pytest.approx(right[drawn.classes == 5].mean(), abs=0.01)

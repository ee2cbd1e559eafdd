"""Copies, overlapping windows and groups are one footage to episodes, splits and examples alike."""

import itertools
import shutil

import numpy as np
import pytest

from clips import tats
from tats.errors import TatsError
from tats.extract import extract
from tats.predict import predict
from tats.sources import read_source
from tats.sources.origins import Origins
from tats.train import evaluate, scoring, train
from tats.train.data.episodes import Pool, draw_episodes
from tats.train.interval import interval_over_clips
from tats.train.settings import EpisodeShape


def random_clips(rng, count, groups):
    """(video, start, end, group), with None for a whole video."""
    starts = rng.integers(0, 12, count).tolist()
    windows = [(None, None) if rng.random() < 0.1 else (start, start + int(rng.integers(1, 4))) for start in starts]
    named = [f"g{rng.integers(groups)}" if groups and rng.random() < 0.9 else None for _ in windows]
    return [(f"v{rng.integers(count // 3)}", *window, group) for window, group in zip(windows, named, strict=True)]


def overlap(first, second):
    return first[0] == second[0] and max(first[1] or 0, second[1] or 0) < min(first[2] or 99, second[2] or 99)


@pytest.mark.parametrize("seed", range(12))
def test_no_query_meets_its_own_footage(seed):
    rng = np.random.default_rng(seed)
    clips = random_clips(rng, 120, groups=(0, 2, 3, 20)[seed % 4])
    pool = Pool(list("abcde"), clips, np.full(5, 24), Origins.of(*zip(*clips, strict=True)))
    drawn = draw_episodes(pool, EpisodeShape(way=4, shot=2, queries=1 + seed % 3), 60, rng)
    for support, query in zip(drawn.support, drawn.query, strict=True):
        for first, second in itertools.product(support.ravel(), query.ravel()):
            assert not overlap(clips[first], clips[second])
            assert clips[first][3] is None or clips[first][3] != clips[second][3]
    assert set(drawn.classes.ravel()) == set(range(5))


def test_every_overlap_between_splits_is_found():
    outcomes = []
    for rng in map(np.random.default_rng, range(200)):
        clips, sides = random_clips(rng, 9, groups=0), rng.choice(["train", "test", None], 9).tolist()
        pairs = [(a, b) for a, b in itertools.permutations(range(9), 2) if overlap(clips[a], clips[b])]
        crossing = {(a, b) for a, b in pairs if {sides[a], sides[b]} == {"train", "test"}}
        found = Origins.of(*zip(*clips, strict=True)).crossings(sides)
        assert crossing.issuperset(found) and bool(found) == bool(crossing)
        outcomes.append(bool(found))
    assert 20 < sum(outcomes) < 180


@pytest.fixture
def listed(videos, tmp_path, backbone):
    def extracted(header, rows, name="s"):
        (tmp_path / f"{name}.csv").write_text("\n".join([header, *rows]))
        assert not extract(tmp_path / f"{name}.csv", tmp_path / name, root=videos, backbone=backbone).failed
        return tmp_path / name

    return extracted


def test_copies_in_two_groups_do_not_test_each_other(listed, videos, tmp_path):
    rows = [f"{name}/0.mp4,{name},anna" for name in ("up", "down")]
    rows += [f"{shutil.copy(videos / name / '0.mp4', tmp_path / f'{name}.mp4')},{name},ben" for name in ("up", "down")]
    with pytest.raises(TatsError, match="no clip of 'down', 'up' has 1 others of its class from other footage"):
        evaluate(listed("path,label,group", rows), by_group=True)


def test_groups_are_kept_apart_unless_told_otherwise(listed, tmp_path):
    store = listed("path,label,group", [f"{name}/{n}.mp4,{name},{name}" for name in ("up", "down") for n in (0, 1)])
    for call in (lambda **how: evaluate(store, **how), lambda **how: train(store, tmp_path / "run", **how)):
        with pytest.raises(TatsError, match="--no-by-group"):
            call(episodes=2)
        assert call(episodes=2, by_group=False).episodes == 2


def test_a_window_is_refused_in_another_split_than_its_video_even_in_another_store(listed, tmp_path):
    header, rows = (
        "path,label,split,start,end",
        [f"{name}/{n}.mp4,{name},train" for name in ("up", "down") for n in (0, 1)],
    )
    tested = [f"{name}/{n}.mp4,{name},test" for name in ("left", "right") for n in (0, 1)] + ["up/1.mp4,left,test,0,1"]
    with pytest.raises(TatsError, match=r"up/1\.mp4 \(train\) and up/1\.mp4#t=0,1 \(test\)"):
        train(listed(header, rows + tested), tmp_path / "run")
    train(listed(header, rows), tmp_path / "run", episodes=2)
    with pytest.raises(TatsError, match="was trained or validated on left"):
        evaluate(listed(header, tested, "other"), tmp_path / "run")


def test_hmdb_and_ucf_names_give_groups_in_a_plain_folder(tmp_path):
    groups = {
        "golf/Tiger_Woods_golf_f_cm_np1_ri_med_0.avi": "Tiger_Woods",
        "walk/Tiger_Woods_walk_u_nm_np2_fr_goo_13.avi": "Tiger_Woods",
        "Diving/v_Diving_g08_c03.avi": "Diving_g08",
        "walk/anna_walk_2.avi": None,
    }
    for name in groups:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert {clip.id: clip.group for clip in read_source(tmp_path).clips} == groups


def test_one_example_in_two_classes_is_refused(few, backbone):
    shutil.copy(few / "left/0.mp4", few / "right/9.mp4")
    with pytest.raises(TatsError, match=r"left/0\.mp4 \(left\) and right/9\.mp4 \(right\) are the same video"):
        predict(few / "left/1.mp4", few, backbone=backbone)


def test_new_test_classes_reach_the_run_and_the_baseline_is_scored_on_the_same_episodes(store, tmp_path):
    for tested in ("up,test\ndown,test", "dive,test\nclimb,test"):
        (tmp_path / "splits.csv").write_text(f"label,split\nleft,train\nright,train\n{tested}")
        train(store, tmp_path / "run", splits=tmp_path / "splits.csv", episodes=2)
    result = evaluate(store, tmp_path / "run", episodes=200)
    assert list(result.per_class) == ["climb", "dive"]
    assert result.untrained_accuracy == evaluate(store, splits=tmp_path / "splits.csv", episodes=200).accuracy
    said = tats("eval", "--store", store, "--run", tmp_path / "run", "--episodes", 200).stdout
    assert f"on the same episodes: {result.untrained_accuracy:.1f}%" in said and "With other clips" in said


@pytest.mark.parametrize("size", [3, 20])
def test_the_interval_over_clips_covers_what_other_clips_would_give(size):
    """Classes are clouds of points, and a query takes the class of the nearest support point."""
    rng, centres = np.random.default_rng(size), 1.5 * np.eye(5)

    def trial(size, count):
        points, whole = np.repeat(centres, size, axis=0) + rng.normal(size=(5 * size, 5)), [None] * (5 * size)
        pool = Pool(list("abcde"), whole, np.full(5, size), Origins.of(range(1, 5 * size + 1), whole, whole))
        drawn = draw_episodes(pool, EpisodeShape(way=5, shot=1), count, rng)
        nearest = np.linalg.norm(points[drawn.query] - points[drawn.support].swapaxes(1, 2), axis=3).argmin(axis=2)
        guesses = np.take_along_axis(drawn.classes, nearest, axis=1)[..., None]
        return 100 * (guesses == drawn.classes[..., None]).mean(), *interval_over_clips(pool, drawn, guesses)

    truth, (accuracy, low, high) = trial(2000, 10_000)[0], np.transpose([trial(size, 500) for _ in range(100)])
    assert ((low <= truth) & (truth <= high)).mean() >= 0.93
    assert np.mean(high - low) < 2.5 * (2 * 1.96 * accuracy.std())


def test_embeddings_that_spill_to_a_file_give_the_same_result(store, monkeypatch):
    held = evaluate(store, episodes=300, points=0)
    monkeypatch.setattr(scoring, "_MOST_HELD_BYTES", 0)
    assert evaluate(store, episodes=300, points=0).per_class == held.per_class


def test_too_many_draws_are_refused_at_once(store):
    with pytest.raises(TatsError, match="the limit is 20,000,000"):
        evaluate(store, episodes=10**6, way=6, shot=3)

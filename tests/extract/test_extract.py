"""Running the same extraction again does what is missing, and nothing else."""

import errno
import os
import shutil
import threading
from dataclasses import replace

import pytest

from clips import assert_same_clips, moving_square, write
from tats.errors import TatsError
from tats.extract import extract
from tats.extract.engine import task
from tats.sources import read_source
from tats.store import open_store, summarise_store, verify_store
from tats.store.files import Files


@pytest.fixture
def run(few, tmp_path, backbone):
    return lambda source=few, **options: extract(source, tmp_path / "s", backbone=backbone, grid=4, **options)


def snapshot(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_rerun_writes_nothing_and_a_longer_one_changes_no_file(run, few, tmp_path):
    run()
    before = snapshot(tmp_path / "s")
    assert (run().extracted, snapshot(tmp_path / "s")) == (0, before)
    write(few / "aaa" / "0.mp4", moving_square(9, (0, 1)))
    source = read_source(few)
    report = run(replace(source, clips=source.clips[::-1]))
    assert (report.extracted, report.cached) == (1, 4) and before.items() <= snapshot(tmp_path / "s").items()


def test_bad_videos_are_recorded_stop_nothing_and_are_retried(run, few, tmp_path):
    good = (few / "left/0.mp4").read_bytes()
    (few / "left/empty.mp4").touch()
    (few / "left/half.mp4").write_bytes(good[: len(good) // 2])
    (few / "left/link.mp4").symlink_to(tmp_path / "later.mp4")
    os.mkfifo(few / "left/pipe.mp4")
    report = run()
    for failure, reason in zip(report.failed, ("empty", "truncated", "missing", "neither a file"), strict=True):
        assert reason in failure["error"]
    summary = summarise_store(tmp_path / "s")
    assert (report.videos, summary["videos"], summary["failed"]) == (4, 4, report.failed)
    (tmp_path / "later.mp4").write_bytes(good)
    for name in ("empty", "half", "pipe"):
        (few / f"left/{name}.mp4").unlink()
    assert run().extracted == 1
    assert (summarise_store(tmp_path / "s")["videos"], open_store(tmp_path / "s").failed) == (5, {})


def test_a_changed_video_is_redone_and_a_copied_one_is_not(run, few, tmp_path):
    run()
    moved = shutil.copytree(few, tmp_path / "scratch", copy_function=shutil.copy)
    assert run(moved).extracted == 0
    write(moved / "left/0.mp4", moving_square(7, (0, 1), count=9))
    assert run(moved).extracted == 1
    assert open_store(tmp_path / "s")["left/0.mp4"].frame_indices[-1] == 8


def test_tracks_are_never_paired_with_tokens_of_an_older_video(run, few, tmp_path, backbone):
    old = extract(few, tmp_path / "s", backbone=backbone, grid=3)
    write(few / "left/0.mp4", moving_square(7, (0, 1)))
    run()
    stale = open_store(tmp_path / "s", old.features)
    assert "left/0.mp4" not in stale and stale.pending == 1


def test_a_clip_moved_to_another_class_counts_once(run, few, tmp_path):
    run()
    (few / "left/0.mp4").rename(few / "right/9.mp4")
    run()
    assert open_store(tmp_path / "s").ids == ["left/1.mp4", "right/0.mp4", "right/1.mp4", "right/9.mp4"]


def test_a_deleted_video_keeps_its_features_until_pruned_and_returns_for_free(run, few, tmp_path):
    run()
    (few / "left/0.mp4").rename(tmp_path / "away.mp4")
    run()
    assert len(open_store(tmp_path / "s")) == 4
    run(prune=True)
    assert len(open_store(tmp_path / "s")) == 3
    (tmp_path / "away.mp4").rename(few / "left/0.mp4")
    assert (run().extracted, len(open_store(tmp_path / "s"))) == (0, 4)


def test_new_labels_in_a_list_need_no_extraction(run, few, tmp_path):
    for label, extracted in (("old", 2), ("new", 0)):
        (few / "list.csv").write_text(f"path,label,start,end\nleft/0.mp4,{label},,\nleft/0.mp4,part,0.25,0.75\n")
        assert run(few / "list.csv").extracted == extracted
    store = open_store(tmp_path / "s")
    assert (store.ids, store.labels) == (["left/0.mp4", "left/0.mp4#t=0.25,0.75"], ["new", "part"])
    assert store[store.ids[1]].frame_indices[[0, -1]].tolist() == [3, 8]


def test_a_row_taken_off_a_list_leaves_the_store(run, few, tmp_path):
    for rows in ("left/0.mp4\nleft/1.mp4", "left/1.mp4"):
        (few / "list.csv").write_text(f"path\n{rows}")
        run(few / "list.csv")
    assert open_store(tmp_path / "s").ids == ["left/1.mp4"]


def test_another_video_under_a_held_id_is_refused(run, few, tmp_path):
    run()
    write(tmp_path / "other/left/0.mp4", moving_square(77, (0, 1)))
    with pytest.raises(TatsError, match="another video"):
        run(tmp_path / "other")


def test_any_file_name_works(run, few, tmp_path):
    names = ["-dash.mp4", "a [1] (b) & c.MP4", "café #t=1.Mp4", "100%d.mp4", "http:x.mp4", os.fsdecode(b"caf\xe9.mp4")]
    for name in [*names, ".hidden.mp4", "._0.mp4", "notes.txt"]:
        shutil.copy(few / "left/0.mp4", few / "left" / name)
    assert (run().videos, run().extracted) == (10, 0)
    assert {"left/café #t=1.Mp4", "left/caf\\xe9.mp4", "left/0.mp4", "right/0.mp4"} < set(open_store(tmp_path / "s"))


@pytest.mark.parametrize("first", [0, 1])
def test_parts_share_the_work_between_them(videos, store, tmp_path, backbone, first):
    reports = [extract(videos, tmp_path / "s", backbone=backbone, part=(first + number, 3)) for number in range(3)]
    assert sum(report.extracted for report in reports) == 24 and all(report.extracted for report in reports)
    assert_same_clips(open_store(tmp_path / "s"), open_store(store))


def test_someone_elses_folder_is_left_alone(few, backbone):
    before = snapshot(few)
    with pytest.raises(TatsError, match="not a store"):
        extract(few, few, backbone=backbone)
    assert snapshot(few) == before


def test_too_little_space_is_refused_before_starting(run, tmp_path, monkeypatch):
    monkeypatch.setattr(Files, "free_bytes", lambda self: 100_000)
    with pytest.raises(TatsError, match=r"4 clips need about .* 100 kB free"):
        run()
    assert not (tmp_path / "s").exists()


@pytest.mark.parametrize("files_that_fit", [2, 17, *(pytest.param(n, marks=pytest.mark.slow) for n in (10, 25, 35))])
def test_a_rerun_after_a_full_disk_loses_nothing(videos, store, tmp_path, backbone, monkeypatch, files_that_fit):
    write_file, room = Files.write, iter(range(files_that_fit))

    def until_full(self, name, *pieces):
        if next(room, None) is None:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        write_file(self, name, *pieces)

    with monkeypatch.context() as patch, pytest.raises(TatsError, match="No space left"):
        patch.setattr(Files, "write", until_full)
        extract(videos, tmp_path / "s", backbone=backbone, segment_clips=8)
    extract(videos, tmp_path / "s", backbone=backbone)
    assert verify_store(tmp_path / "s").ok
    assert_same_clips(open_store(tmp_path / "s"), open_store(store))


def test_segments_are_committed_side_by_side(run, tmp_path, monkeypatch):
    write_results, both = task.write_results, threading.Barrier(2, timeout=60)

    def together(job, results):
        if results:
            both.wait()
        return write_results(job, results)

    monkeypatch.setattr(task, "core_count", lambda: 8)
    monkeypatch.setattr(task, "write_results", together)
    assert run(segment_clips=1).extracted == 4 and verify_store(tmp_path / "s").ok

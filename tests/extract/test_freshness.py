"""A store's features are those of the videos as they are now, and nothing is redone or lost without need."""

import os
import shutil
import sys
from fractions import Fraction

import numpy as np
import pytest

from clips import moving_square, save_frames, write
from tats.errors import TatsError
from tats.extract import Settings, extract
from tats.extract.choice import clip_stages
from tats.extract.encoders import stage as encoder_stage
from tats.extract.trackers.stage import tracker_stage
from tats.predict import predict
from tats.sources import fingerprint
from tats.store import index, open_store, verify_store

NEW_COLUMNS = ("source_stamp", "read_as", "corrections")


@pytest.fixture
def run(tmp_path, backbone):
    return lambda source, **options: extract(source, tmp_path / "s", backbone=backbone, grid=4, **options)


@pytest.mark.parametrize("by_list", [False, True])
def test_another_video_never_takes_the_place_of_a_deleted_one_unasked(tmp_path, run, by_list):
    def day(name, **options):
        return run(tmp_path / "a.csv", root=tmp_path / name, **options) if by_list else run(tmp_path / name, **options)

    (tmp_path / "a.csv").write_text("path\nleft/0.mp4")
    for seed in (1, 2):
        write(tmp_path / f"day{seed}/left/0.mp4", moving_square(seed, (1, 0)))
    day("day1")
    first = open_store(tmp_path / "s")["left/0.mp4"].codes
    shutil.rmtree(tmp_path / "day1")
    with pytest.raises(TatsError, match="is another video"):
        day("day2")
    assert (open_store(tmp_path / "s")["left/0.mp4"].codes == first).all()
    assert day("day2", overwrite=True).extracted == 1


def test_a_copied_data_set_is_read_once(few, tmp_path, run, monkeypatch):
    run(few)
    copy, hashed, sha256 = (
        shutil.copytree(few, tmp_path / "copy", copy_function=shutil.copy),
        [],
        fingerprint.content_sha256,
    )
    monkeypatch.setattr(fingerprint, "content_sha256", lambda path: hashed.append(path) or sha256(path))
    assert [(run(copy).extracted, len(hashed)) for _ in range(2)] == [(0, 4), (0, 4)]
    assert verify_store(tmp_path / "s").ok and len(open_store(tmp_path / "s")) == 4


def test_examples_that_are_swapped_or_deleted_change_the_answer_as_with_no_cache(tmp_path, backbone, capsys):
    for name, move in (("a/0", (0, 1)), ("b/0", (0, -1)), ("new", (0, 1))):
        os.utime(
            write(tmp_path / f"x/{name}.y4m", moving_square(ord(name[0]), move), codec="wrapped_avframe"), ns=(0, 0)
        )
    new, examples = (tmp_path / "x/new.y4m").rename(tmp_path / "new.y4m"), tmp_path / "x"
    assert predict(new, examples, backbone=backbone)[0].label == "a"
    for old, name in (("a", "c"), ("b", "a"), ("c", "b")):
        (examples / old).rename(examples / name)
    assert predict(new, examples, backbone=backbone)[0].label == "b"

    (tmp_path / "list.csv").write_text("path,label\nx/a/0.y4m,a\nx/b/0.y4m,b\ncopy.y4m,b")
    shutil.copy(new, tmp_path / "copy.y4m")
    assert predict(new, tmp_path / "list.csv", backbone=backbone)[0].nearest.endswith("copy.y4m")
    (tmp_path / "copy.y4m").unlink()
    assert predict(new, tmp_path / "list.csv", backbone=backbone, progress=True)[0].nearest.endswith("b/0.y4m")
    assert "The example copy.y4m is left out: the file is missing" in capsys.readouterr().err


def test_only_clips_that_now_decode_otherwise_are_redone_in_an_older_store(tmp_path, run):
    frames = moving_square(0, (1, 0))
    write(tmp_path / "v/plain.mp4", frames)
    save_frames(tmp_path / "v/frames", frames)
    write(tmp_path / "v/wide.mp4", frames, aspect=Fraction(2))
    (save_frames(tmp_path / "v/gap", frames) / "5.png").unlink()
    save_frames(tmp_path / "v/thermal", frames[..., 0].astype(np.uint16) + 7000)
    run(tmp_path / "v")
    store = open_store(tmp_path / "s")
    for features in (store.tracks, store.tokens):
        rows = index.read_table(store.files, features.index, index.FEATURE_SCHEMA).drop_columns(NEW_COLUMNS)
        shutil.rmtree(store.files.path(features.index))
        index.write_part(store.files, features.index, rows.schema, rows.to_pylist())
    before = dict(zip(store.ids, store.column("segment"), strict=True))
    assert len(open_store(tmp_path / "s")) == 5 and [run(tmp_path / "v").extracted for _ in range(2)] == [3, 0]
    after = open_store(tmp_path / "s")
    assert [name for name in after.ids if after.fact(name, "segment") == before[name]] == ["frames", "plain.mp4"]


def test_frames_are_redone_when_their_rate_changes(tmp_path, run):
    save_frames(tmp_path / "clip", moving_square(0, (1, 0), count=13))
    for fps, redone, seconds in (("", 1, 0.48), ("25", 0, 0.48), ("12", 1, 1), ("12", 0, 1)):
        (tmp_path / "a.csv").write_text(f"path,fps\nclip,{fps}")
        assert (run(tmp_path / "a.csv").extracted, open_store(tmp_path / "s")["clip"].seconds[-1]) == (redone, seconds)


def test_folders_of_imported_tracks_with_one_name_are_two_feature_sets(few, tmp_path, run):
    def imported(folder):
        return run(few, tracker="npz", tracker_dir=tmp_path / folder)

    for folder, x, names in (("cotracker/out", 10, ["left/0", "left/1"]), ("tapir/out", 20, ["left/0"])):
        (tmp_path / folder / "left").mkdir(parents=True)
        for name in names:
            np.savez(tmp_path / folder / f"{name}.mp4.npz", tracks=np.full((12, 1, 2), x))
    first, second = imported("cotracker/out"), imported("tapir/out")
    stores = [open_store(tmp_path / "s", report.features) for report in (first, second)]
    assert [(len(store), round(store["left/0.mp4"].tracks.max())) for store in stores] == [(2, 10), (1, 20)]
    (tmp_path / "cotracker").rename(tmp_path / "moved")
    assert imported("moved/out").features == first.features


def test_any_edit_of_a_users_tracker_starts_a_new_feature_set(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    code = {
        "my_tracker": "from functools import partial\nfrom my_core import f\ntrack = partial(f, k=1)\n",
        "my_core": "def f(frames, queries, k):\n    import my_helper\n",
        "my_helper": "STEP = 1\n",
    }
    names = []
    for edited in (None, None, *code, "unrelated"):
        for module, text in (code | {"unrelated": ""}).items():
            (tmp_path / f"{module}.py").write_text(text + "# edited" * (module == edited))
            sys.modules.pop(module, None)
        names.append(tracker_stage(Settings(tracker="my_tracker:track")).features.name)
    assert names[0] == names[1] == names[-1] and len(set(names)) == 4


def test_a_new_version_of_the_encoders_code_is_a_new_feature_set(backbone, monkeypatch):
    (before,) = clip_stages(Settings(backbone=backbone))[1].feature_sets
    monkeypatch.setattr(encoder_stage, "VERSION", encoder_stage.VERSION + 1)
    assert clip_stages(Settings(backbone=backbone))[1].feature_sets[0].name != before.name


def test_what_a_killed_job_left_is_reclaimed_once_no_job_can_own_it(few, tmp_path, run):
    run(few)
    (segment,) = (tmp_path / "s").glob("features/tokens-*/segments/*")
    old, fresh = (shutil.copytree(segment, segment.with_name(f"{digit * 32}.zarr")) for digit in "01")
    for file in (*old.rglob("*"), *segment.rglob("*")):
        os.utime(file, (0, 0))
    assert run(few).cached == 4 and set(segment.parent.iterdir()) == {segment, fresh}
    assert verify_store(tmp_path / "s").ok

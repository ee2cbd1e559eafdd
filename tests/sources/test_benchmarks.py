"""The six benchmarks, with stand-in files in the layouts that people download."""

import json
import os
import re
import shutil
import threading
from collections import Counter
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from clips import REPOSITORY, SHARED, moving_square, needs_shared, write
from tats.errors import TatsError
from tats.extract import extract
from tats.sources import read_source
from tats.sources.benchmarks import BENCHMARKS
from tats.sources.clips import SPLITS
from tats.sources.detection_sets import DETECTION_SETS
from tats.train import evaluate, train
from tats.train.settings import PAPER

LISTS = SHARED / "splits"
PUBLISHED = {
    "ssv2_full": [67_013, 1_926, 2_857],
    "ssv2_small": [6_400, 1_200, 2_400],
    "kinetics": [6_400, 1_200, 2_400],
    "ucf101": [9_154, 1_421, 2_745],
    "hmdb51": [4_280, 1_194, 1_292],
}


def listed(name):
    """(split, label, file name) for each video, read apart from the product's code."""
    for split in SPLITS:
        labels = (LISTS / name / f"{split}_classes.txt").read_text().splitlines()
        for line in (LISTS / name / f"{split}.txt").read_text().splitlines():
            yield split, labels[int(line.split("/")[0][len(split) :])], line.split("/")[-1]


def stand_ins(root, names):
    for number, name in enumerate(names):
        if number % 20_000 == 0:  # A file takes only so many links.
            video = write(root.parent / f"stand-in{number}.mp4", moving_square(0, (1, 0), count=1))
        os.makedirs(os.path.dirname(f"{root}/{name}"), exist_ok=True)
        os.link(video, f"{root}/{name}")
    return root


def counts(source):
    found = Counter(clip.split for clip in source.clips)
    return [found[split] for split in SPLITS]


LAYOUTS = {
    "ssv2_full": lambda label, file: f"20bn-something-something-v2/{file}.webm",
    "ssv2_small": lambda label, file: f"{file}.mp4",
    "kinetics": lambda label, file: f"k400/train/{label.replace('_', ' ')}/{file[:11]}_000001_000011.mp4",
    "ucf101": lambda label, file: f"UCF-101/{label}/{file}",
    "hmdb51": lambda label, file: f"{label}/{file}",
}


@needs_shared
@pytest.mark.parametrize("name", PUBLISHED)
def test_counts_and_classes_are_the_published_ones(name, tmp_path):
    expected = {LAYOUTS[name](label, file): (label, split) for split, label, file in listed(name)}
    source = read_source(name, stand_ins(tmp_path / "root", [*expected, "other/999999999.webm"]), LISTS)
    assert counts(source) == PUBLISHED[name] == list(BENCHMARKS[name].videos)
    assert {clip.id: (clip.label, clip.split) for clip in source.clips} == expected
    assert len(source.notes) == 1


@needs_shared
def test_missing_videos_are_reported_by_class_and_repaired_files_win(tmp_path):
    first, second = [file for _, label, file in listed("kinetics") if label == "busking"][:2]
    repaired = f"replacement/replacement_for_corrupted_k400/{first}"
    source = read_source("kinetics", stand_ins(tmp_path / "k", [f"a/{first}", repaired, f"val/{second}.avi"]), LISTS)
    assert [clip.id for clip in source.clips] == [repaired, f"val/{second}.avi"]
    assert "  busking: 98 of 100 missing" in source.notes and "  air_drumming: 100 of 100 missing" in source.notes


def test_ssv2_full_needs_no_list_when_its_label_files_are_there(tmp_path):
    classes = BENCHMARKS["ssv2_full"].classes
    templates = [classes[split][0].replace("something", "[something]") for split in SPLITS]
    root = stand_ins(tmp_path / "ssv2", [f"videos/{number}.webm" for number in range(6)])
    (root / "labels").mkdir()
    for name, first in (("train", 0), ("validation", 3)):
        rows = [{"id": str(first + number), "template": template} for number, template in enumerate(templates)]
        (root / "labels" / f"{name}.json").write_text(json.dumps(rows))
    found = [(clip.id, clip.split) for clip in read_source("ssv2_full", root).clips]
    assert found == [("videos/0.webm", "train"), ("videos/4.webm", "val"), ("videos/5.webm", "test")]


@needs_shared
def test_finegym_takes_its_element_lists_and_says_whose_split_it_is(tmp_path):
    lines = (LISTS / "finegym/gym99_val_element.txt").read_text().splitlines()
    root = stand_ins(tmp_path / "gym", {f"subactions/{line.split()[0]}.mp4" for line in lines})
    source = read_source("finegym", root, LISTS)
    assert sum(counts(source)) == 8521 and len({clip.label for clip in source.clips}) == 99
    assert "not comparable" in source.notes[0]


def test_mmaction2s_layouts_give_videos_before_frames_at_the_right_rate(tmp_path):
    label = BENCHMARKS["ssv2_full"].classes["train"][0]
    frames = [f"rawframes/{clip}/img_{number:05}.jpg" for clip in (78687, 5) for number in (1, 2)]
    root = stand_ins(tmp_path / "sthv2", ["videos/78687.mp4"])
    for name in frames:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    for name, ids in (("train", (78687, 5)), ("validation", ())):
        (root / f"{name}.json").write_text(json.dumps([{"id": number, "template": label} for number in ids]))
    assert [(clip.id, clip.fps) for clip in read_source("ssv2_full", root).clips] == [
        ("videos/78687.mp4", 12),
        ("rawframes/5", 12),
    ]

    gym = stand_ins(tmp_path / "sthv2/gym", ["subactions/0LtLS9wROrk_E_002407_002435_A_0003_0005.mp4"])
    (gym / "annotations").mkdir()
    (gym / "annotations/gym99_train_org.txt").write_text("0LtLS9wROrk_E_002407_002435_A_0003_0005 7\n")
    assert [clip.label for clip in read_source("finegym", gym).clips] == ["7"]


@needs_shared
def test_lists_are_downloaded_once_and_checked(tmp_path, monkeypatch):
    served = tmp_path / "served/ssv2_small"
    served.mkdir(parents=True)
    root = stand_ins(tmp_path / "root", [f"{next(listed('ssv2_small'))[2]}.webm"])
    monkeypatch.setenv("TATS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=served.parent)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setenv("TATS_LISTS_URL", f"http://127.0.0.1:{server.server_port}")
        with pytest.raises(TatsError, match=r"404.*--lists"):
            read_source("ssv2_small", root)
        (served / "train_few_shot.txt").write_text("train0/1\n")
        with pytest.raises(TatsError, match="SHA-256"):
            read_source("ssv2_small", root)
        for split in SPLITS:
            shutil.copyfile(LISTS / f"ssv2_small/{split}.txt", served / f"{split}_few_shot.txt")
        assert counts(read_source("ssv2_small", root)) == [1, 0, 0]
        server.shutdown()
    assert counts(read_source("ssv2_small", root)) == [1, 0, 0]


@needs_shared
def test_a_run_is_refused_on_a_sibling_benchmark_whose_test_classes_it_learnt(tmp_path, backbone, monkeypatch):
    small, full = BENCHMARKS["ssv2_small"].classes, BENCHMARKS["ssv2_full"].classes
    shared = sorted(set(small["test"]) & set(full["train"]))
    assert len(shared) == 7
    chosen = {"ssv2_full": shared[:2] + full["test"][:2], "ssv2_small": shared[:2]}
    for number, (name, labels) in enumerate(chosen.items()):
        files = [[file for _, label, file in listed(name) if label == wanted][:2] for wanted in labels]
        for seed, file in enumerate(file for pair in files for file in pair):
            write(tmp_path / name / f"{file}.mp4", moving_square(100 * number + seed, (1, 0), count=3))
        extract(name, tmp_path / f"s-{name}", root=tmp_path / name, lists=LISTS, backbone=backbone, grid=4)
    monkeypatch.setitem(BENCHMARKS, "ssv2_full", replace(BENCHMARKS["ssv2_full"], paper_episodes=3))
    result = train(tmp_path / "s-ssv2_full", tmp_path / "run", recipe="paper")
    assert result.episodes == 3 != PAPER.episodes and result.classes["train"] == shared[:2]
    assert "published" in evaluate(tmp_path / "s-ssv2_full", tmp_path / "run", episodes=10).classes_from
    with pytest.raises(TatsError, match="cannot be test classes"):
        evaluate(tmp_path / "s-ssv2_small", tmp_path / "run")


def test_a_wrong_root_is_explained(videos, tmp_path):
    with pytest.raises(TatsError, match="none of ucf101's videos"):
        read_source("ucf101", videos)
    with pytest.raises(TatsError, match="DATA_ROOT"):
        read_source("hmdb51", tmp_path / "absent")


def test_the_makefile_knows_every_benchmark():
    assert re.search("BENCHMARKS := (.*)", (REPOSITORY / "Makefile").read_text())[1].split() == [
        *BENCHMARKS,
        *DETECTION_SETS,
    ]

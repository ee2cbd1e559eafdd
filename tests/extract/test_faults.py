"""Kills, hangs, crashes and rivals: a rerun leaves what an undisturbed run would."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

from clips import REPOSITORY, assert_same_clips, write
from tats.extract import extract
from tats.store import index, open_store, verify_store
from tats.store.files import Files

TRAPS = """
import os, signal, time
import numpy as np

broken = []

def track(frames, queries):
    level = round(frames.mean() / 10)
    if level == 1:
        time.sleep(1000)
    if level == 2:
        os.kill(os.getpid(), signal.SIGSEGV)
    if level == 3:
        os.kill(os.getppid(), signal.SIGKILL)
    if level == 4:
        broken.append(True)
    if broken:
        raise RuntimeError("CUDA error: an illegal memory access was encountered")
    return np.tile(queries[:, 1:], (len(frames), 1, 1)), np.ones((len(frames), len(queries)))
"""


@pytest.fixture
def trap(few, tmp_path, monkeypatch):
    (tmp_path / "traps.py").write_text(TRAPS)
    monkeypatch.chdir(tmp_path)
    return lambda name, level: write(few / "left" / name, np.full((4, 32, 32, 3), 10 * level, np.uint8))


@pytest.fixture(scope="module")
def forks():
    """Jobs forked from a process that has the imports done, so that a kill lands in the work."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["tats.extract.encoders.model", "tats.extract.trackers.model", "zarr"])
    return context


@pytest.mark.slow
def test_kills_at_twenty_random_moments_lose_and_repeat_nothing(forks, videos, store, tmp_path, backbone):
    rng = np.random.default_rng(0)
    for kill in range(20):
        target = tmp_path / str(kill // 10)
        job = forks.Process(target=extract, args=(videos, target), kwargs={"backbone": backbone, "segment_clips": 1})
        before = sum(len(names) for _, _, names in os.walk(target))
        goal = before + int(rng.integers(0, 32))  # Moments are counted in files, which no machine's speed changes.
        job.start()
        while job.is_alive() and sum(len(names) for _, _, names in os.walk(target)) < goal:
            time.sleep(0.001)
        while kill % 10 == 5 and job.is_alive() and not any(target.glob("features/tokens-*/index/*.parquet")):
            time.sleep(0.001)  # Several writers could all have been killed early so far.
        job.kill()
        job.join()
        assert job.exitcode == -signal.SIGKILL
        if kill % 10 == 9:
            report = extract(videos, target, backbone=backbone)
            assert report.cached > 0 and verify_store(target).ok
            assert_same_clips(open_store(target), open_store(store))
            for name in report.features:
                folder = f"features/{name}/index"
                parts = (
                    index.read_part(Files(target), f"{folder}/{part}")
                    for part in index.part_names(Files(target), folder)
                )
                assert sum(map(len, parts)) == 24


def test_two_jobs_on_one_store_leave_no_duplicates(forks, videos, store, tmp_path, backbone):
    options = {"backbone": backbone, "segment_clips": 3}
    jobs = [forks.Process(target=extract, args=(videos, tmp_path / "s"), kwargs=options) for _ in range(2)]
    for job in jobs:
        job.start()
    for job in jobs:
        job.join()
    assert [job.exitcode for job in jobs] == [0, 0] and verify_store(tmp_path / "s").ok
    assert_same_clips(open_store(tmp_path / "s"), open_store(store))


def test_a_crash_or_a_lasting_fault_in_a_tracker_costs_only_its_video(trap, few, backbone):
    trap("0crash.mp4", 2)
    trap("0fault.mp4", 4)
    report = extract(few, "s", backbone=backbone, tracker="traps:track", grid=2)
    crash, fault = report.failed
    assert report.videos == 4 and "illegal memory access" in fault["error"]
    assert crash == {"id": "left/0crash.mp4", "error": "its tracker crashed (exit code -11)"}


def test_a_decoder_that_hangs_or_crashes_costs_only_its_video(few, tmp_path, backbone, monkeypatch):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "sitecustomize.py").write_text(
        "import av, os, time\n"
        "assert int(os.environ['MALLOC_TRIM_THRESHOLD_']) > 1e8\n"
        "real = av.open\n"
        "def trapped(path, **options):\n"
        "    if 'left/1' in path: time.sleep(1000)\n"
        "    if 'right/0' in path: os.abort()\n"
        "    return real(path, **options)\n"
        "av.open = trapped\n"
    )
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("MALLOC_TRIM_THRESHOLD_", "65536")  # As under Dask. It would slow the readers.
    report = extract(few, tmp_path / "s", backbone=backbone, grid=2, stall_seconds=2)
    assert report.videos == 2 and report.failed == [
        {"id": "left/1.mp4", "error": "its reader made no progress for 2 s (see --stall-seconds)"},
        {"id": "right/0.mp4", "error": "its reader crashed (exit code -6)"},
    ]


@pytest.mark.slow
def test_a_video_that_kills_its_dask_worker_is_isolated(trap, few, backbone):
    trap("2killer.mp4", 3)
    (few / "right/1.mp4").unlink()
    report = extract(few, "s", backbone=backbone, tracker="traps:track", grid=2, workers=2)
    assert report.failed == [{"id": "left/2killer.mp4", "error": "its worker died each time it was tried"}]
    assert open_store("s").ids == ["left/0.mp4", "left/1.mp4", "right/0.mp4"]


def test_ctrl_c_keeps_finished_clips_and_says_so(videos, store, tmp_path, backbone):
    code = (
        "import os, signal, sys, tats.cli, tats.extract.job as job\n"
        "real, seen = job.run_task, []\n"
        "def count(*_):\n"
        "    seen.append(1)\n"
        "    if len(seen) == 5: os.kill(os.getpid(), signal.SIGINT)\n"
        "job.run_task = lambda task, _: real(task, count)\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "tats.cli.main()\n"
    )
    arguments = ["extract", videos, "--store", tmp_path / "s", "--backbone", backbone]
    done = subprocess.run([sys.executable, "-c", code, *arguments], capture_output=True, text=True, cwd=REPOSITORY)
    assert done.returncode == 130 and "run the same command again" in done.stderr and "Traceback" not in done.stderr
    assert extract(videos, tmp_path / "s", backbone=backbone).cached == 5
    assert_same_clips(open_store(tmp_path / "s"), open_store(store))

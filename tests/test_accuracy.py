"""Floors on real video, a little below what docs/results.md's model gives on these clips."""

import pytest

from clips import SHARED, needs_shared
from tats.benchmarks.accuracy import set_accuracy, weight_on_actors
from tats.extract import extract
from tats.store import open_store


@needs_shared
@pytest.mark.parametrize(("folder", "floor"), [("weizmann", 86), ("jhmdb/sample", 60)])
def test_one_shot_accuracy_on_real_video(tmp_path, folder, floor):
    extract(SHARED / folder, tmp_path / "s", backbone="dinov2-small")
    store = open_store(tmp_path / "s")
    print(set_accuracy(folder, store, shots=(1,)))
    assert set_accuracy(folder, store, shots=(1,))[0] >= floor
    if folder != "weizmann":
        print(weight_on_actors(store, SHARED / "jhmdb/JHMDB-GT.pkl"))
        assert weight_on_actors(store, SHARED / "jhmdb/JHMDB-GT.pkl") >= 80

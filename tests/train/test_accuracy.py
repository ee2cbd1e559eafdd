"""Floors on real video, about a point below what the training-free model gives on these clips."""

import pytest

from benchmarks.accuracy.sets import set_accuracy, weight_on_actors
from benchmarks.accuracy.tasks import Embedded
from benchmarks.data.suite import ClipSet
from clips import SHARED, needs_shared
from tats.extract import extract
from tats.models.mixer import shipped
from tats.store import open_store
from tats.train.run import untrained_model


@needs_shared
@pytest.mark.parametrize(
    ("folder", "floor"), [("weizmann", 86.5), pytest.param("jhmdb/sample", 67.5, marks=pytest.mark.slow)]
)
def test_one_shot_accuracy_on_real_video(tmp_path, folder, floor):
    extract(SHARED / folder, tmp_path / "s", backbone="dinov2-small")
    clips = ClipSet.whole(open_store(tmp_path / "s"))
    assert set_accuracy(Embedded(clips, untrained_model(clips.store.tokens)), shipped(), shots=(1,))[0] >= floor
    if folder != "weizmann":
        assert weight_on_actors(clips, SHARED / "jhmdb/JHMDB-GT.pkl")[0] >= 85

"""What the speed benchmarks measure on is what they say it is."""

import numpy as np

from benchmarks.data import samples
from tats.extract.video.opening import open_video
from tats.store import open_store, verify_store


def test_a_stand_in_store_is_a_sound_store_of_distinct_clips(store, tmp_path, monkeypatch):
    monkeypatch.setattr(samples, "DISTINCT_CLIPS", 30)
    real = open_store(store)
    large = open_store(samples.stand_in_store(real, tmp_path / "s", 100, channels=64))
    assert len(large) == len({sha256[:16] for sha256 in large.column("source_sha256")}) == 100
    assert verify_store(tmp_path / "s").ok
    np.testing.assert_array_equal(large["6/30.mp4"].codes[..., 32:], real[real.listed["id"][0].as_py()].codes)


def test_generated_videos_have_the_size_and_length_asked_for(tmp_path):
    video = open_video(str(samples.write_clips(tmp_path / "v", 1, (64, 48), 6) / "0.mp4"))
    assert [frame.rgb().shape for frame in video.frames()] == [(48, 64, 3)] * 120

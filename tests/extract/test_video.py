"""Decoding returns the right frames, upright, or says why it cannot."""

import os
import platform
import socket
from concurrent.futures import ThreadPoolExecutor

import av
import numpy as np
import pytest
import torch
from PIL import Image

from clips import SHARED, needs_shared, number_of, numbered, texture, write
from readings import read, shown
from tats.errors import VideoError
from tats.extract import Settings, extract
from tats.extract.colour import small_rgb
from tats.extract.sampling import Span
from tats.extract.trackers.stage import last_steps, tracker_stage
from tats.extract.video import decoding as video
from tats.extract.video.frame import resized
from tats.store import open_store

AWKWARD = {
    "open_gop.mp4": {"options": {"x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0:scenecut=0"}},
    "b_frames.avi": {"codec": "mpeg4", "options": {"bf": "2", "g": "12"}},
    "stream.ts": {"stamps": range(150, 240)},
    "no_count.webm": {"codec": "libvpx-vp9", "options": {"deadline": "realtime"}},
    "gaps.avi": {"codec": "mpeg4", "stamps": range(0, 180, 2)},
    "variable.mkv": {"stamps": [number + number**2 // 60 for number in range(90)]},
}


@pytest.mark.parametrize("name", AWKWARD)
def test_sampled_frames_are_the_ones_that_their_indices_name(tmp_path, name):
    (reading,) = read(write(tmp_path / name, numbered(90), fps=30, **AWKWARD[name]))
    assert shown(reading) == reading.take.numbers[0].tolist() == [0, 13, 25, 38, 51, 64, 76, 89]


def test_frames_that_an_edit_list_hides_are_not_counted(tmp_path):
    (reading,) = read(write(tmp_path / "a.mp4", numbered(90), fps=30, stamps=range(-20, 70)))
    assert reading.take.span.seconds.size == 70
    assert shown(reading) == (reading.take.numbers[0] + 20).tolist()


@pytest.mark.parametrize("wrong_count", [35, 45])
def test_a_wrong_packet_count_is_corrected(tmp_path, monkeypatch, wrong_count):
    monkeypatch.setattr(video.VideoFile, "expected_seconds", lambda self: np.arange(wrong_count) / 12)
    assert shown(read(write(tmp_path / "a.mp4", numbered(40)))[0]) == [0, 6, 11, 17, 22, 28, 33, 39]


def test_tags_that_are_not_utf8_are_ignored(tmp_path):
    path = write(tmp_path / "a.avi", numbered(8), codec="mpeg4", title="abcdef")
    path.write_bytes(path.read_bytes().replace(b"abcdef", b"ab\x8cdef"))
    assert shown(read(path)[0]) == list(range(8))


@pytest.mark.parametrize("degrees", [90, 180, 270])
def test_rotated_videos_come_out_upright(tmp_path, degrees):
    upright = numbered(8)
    (reading,) = read(write(tmp_path / "a.mp4", np.rot90(upright, -degrees // 90, (1, 2)).copy(), rotation=degrees))
    assert (*reading.take.size, shown(reading)) == (96, 64, list(range(8)))
    frame = list(video.VideoFile(str(tmp_path / "a.mp4")).frames())[5]
    assert frame.rgb((48, 40)).shape == (40, 48, 3) and number_of(frame.rgb((48, 40))) == 5


@pytest.mark.parametrize(("count", "expected"), [(1, [0] * 8), (3, [0, 0, 1, 1, 1, 1, 2, 2])])
def test_short_clips_repeat_frames(tmp_path, count, expected):
    assert shown(read(write(tmp_path / "a.mp4", numbered(count)))[0]) == expected


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {}),
        ("fast.mp4", {"container": {"movflags": "+faststart"}}),
        ("a.webm", {"codec": "libvpx"}),
        ("a.mkv", {}),
        ("a.avi", {"codec": "mpeg4"}),
    ],
)
@pytest.mark.parametrize("kept", [0.5, 0.98])
def test_a_truncated_video_is_not_passed_off_as_whole(tmp_path, name, options, kept):
    path = write(tmp_path / name, [texture(seed, 64, 96) for seed in range(60)], fps=30, **options)
    assert read(path)[0].take.span.seconds.size == 60
    os.truncate(path, int(path.stat().st_size * kept))
    with pytest.raises(VideoError, match="truncated"):
        read(path)


def test_sound_that_outlasts_the_picture_is_not_truncation(tmp_path):
    with av.open(str(tmp_path / "a.mkv"), "w") as file:
        picture, sound = file.add_stream("libx264", rate=10), file.add_stream("pcm_s16le", rate=8000, layout="mono")
        picture.cctx.width, picture.cctx.height = 96, 64
        for rgb in numbered(10):
            file.mux(picture.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        file.mux(picture.encode())
        for second in range(4):
            samples = av.AudioFrame.from_ndarray(np.zeros((1, 8000), np.int16), "s16", "mono")
            samples.sample_rate, samples.pts = 8000, 8000 * second
            file.mux(sound.encode(samples))
    assert read(tmp_path / "a.mkv")[0].take.span.seconds.size == 10


@pytest.mark.parametrize("name", ["a.mp4", "a.avi", "a.mkv"])
def test_a_cameras_trailing_data_is_not_truncation(tmp_path, name):
    path = write(tmp_path / name, numbered(8), codec="mpeg4")
    path.write_bytes(path.read_bytes() + b"\x7fmaker's notes" * 3)
    assert shown(read(path)[0]) == list(range(8))


def test_videos_past_the_limits_are_refused_before_decoding(tmp_path, monkeypatch):
    monkeypatch.setattr(video.VideoFile, "frames", lambda self: pytest.fail("decoded"))
    with pytest.raises(VideoError, match="8200 x 16"):
        read(write(tmp_path / "wide.mp4", np.zeros((1, 16, 8200, 3), np.uint8)))
    with pytest.raises(VideoError, match=r"7\.0 hours"):
        read(write(tmp_path / "long.mkv", numbered(2), fps=1, stamps=[0, 7 * 3600]))


@pytest.mark.parametrize("fps", [25, 30000 / 1001])
def test_windows_go_by_time_and_share_one_pass(tmp_path, fps):
    path = write(tmp_path / "a.mp4", numbered(120), fps=fps)
    early, overlapping, beyond = read(path, [(1, 2), (1.5, None), (9, 10)])
    assert (shown(early)[0], shown(early)[-1]) == (np.ceil(fps), np.ceil(2 * fps) - 1)
    assert (shown(overlapping)[0], shown(overlapping)[-1]) == (np.ceil(1.5 * fps), 119)
    assert "after the last frame" in beyond.error


@pytest.mark.parametrize("name", [*AWKWARD, "wrong_count.mp4"])
def test_many_windows_get_their_own_frames_however_the_packets_are_timed(tmp_path, monkeypatch, name):
    path = write(tmp_path / name, numbered(90), fps=30, **AWKWARD.get(name, {}))
    seconds = video.VideoFile(str(path)).expected_seconds()
    if name == "wrong_count.mp4":
        monkeypatch.setattr(video.VideoFile, "expected_seconds", lambda self: np.delete(seconds, 50))
    readings = read(path, [(seconds[first], seconds[first + 8]) for first in range(0, 80, 2)])
    assert [shown(reading) for reading in readings] == [list(range(first, first + 8)) for first in range(0, 80, 2)]


def test_a_recording_is_decoded_once_and_only_as_far_as_its_last_window(tmp_path, monkeypatch):
    path, frames, decoded = write(tmp_path / "a.mp4", numbered(120), fps=10), video.VideoFile.frames, []
    monkeypatch.setattr(video.VideoFile, "frames", lambda self: (decoded.append(1) or one for one in frames(self)))
    assert len(read(path, [(start / 4, start / 4 + 1) for start in range(21)])) == 21 and len(decoded) == 61


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((97, 64), {}),
        ((96, 65), {}),
        ((96, 64), {"colorspace": "bt709"}),
        ((96, 64), {"color_range": "pc"}),
        ((96, 64), {"colorspace": "bt2020nc"}),
    ],
)
def test_the_device_converts_colour_as_ffmpeg_does(tmp_path, size, options):
    options = options | {"deadline": "realtime"}
    path = write(tmp_path / "a.webm", [texture(0, *size[::-1])], codec="libvpx-vp9", options=options)
    error = np.abs(read(path)[0].pixels[0].astype(int) - next(video.VideoFile(str(path)).frames()).rgb())
    assert error.mean() < (0.05 if platform.machine() == "x86_64" else 1.5)  # FFmpeg rounds otherwise elsewhere.


@pytest.mark.parametrize("options", [{}, {"color_range": "pc"}, {"colorspace": "bt709"}])
def test_a_frame_that_the_reader_shrinks_keeps_its_colours_and_its_turn(tmp_path, options):
    path = write(tmp_path / "a.mp4", [texture(0, 600, 800, blur=20)], options=options, rotation=90)
    frame = next(video.VideoFile(str(path)).frames())
    layout = frame.layout((256, 128))
    frame.copy_into(row := np.zeros(layout.frame_bytes, np.uint8), layout)
    got = small_rgb(torch.from_numpy(row)[None], layout, 64)[0].permute(1, 2, 0).numpy()
    assert np.abs(got - resized(frame.rgb(), (64, 64))).mean() < 3.5


def test_frame_folders_are_read_in_numeric_order(tmp_path):
    for number, rgb in enumerate(numbered(15)):
        Image.fromarray(rgb).save(tmp_path / f"img_{number}.PNG")
    assert shown(read(tmp_path)[0]) == [0, 2, 4, 6, 8, 10, 12, 14]


def test_neither_a_path_nor_a_playlist_reaches_the_network(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        url = f"http://127.0.0.1:{server.getsockname()[1]}/a.ts"
        playlist = tmp_path / "a.m3u8"
        playlist.write_text(f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{url}\n#EXT-X-ENDLIST\n")
        for path in (url, playlist):
            with pytest.raises(VideoError):
                video.VideoFile(str(path)).expected_seconds()
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(("fps", "count"), [(12, 48), (30, 180), (30, 300), (60, 36_000), (30, 15), (1, 30), (30, 1)])
def test_tracking_runs_at_ten_frames_a_second_up_to_a_fixed_number_of_steps(fps, count):
    span = Span(7, np.arange(count) / fps)
    ways = tracker_stage(Settings()).frames(span)
    assert [ways[0, 0], *ways[:, -1]] == span.path(8).tolist() and (ways[1:, 0] == ways[:-1, -1]).all()
    assert (np.diff(ways) >= 0).all() and len(np.unique(ways)) <= 64
    assert np.diff(last_steps(ways)).max() <= max(1, 0.22 * fps)
    assert count / fps > 6 or np.diff(ways).max() / fps < 0.14


@needs_shared
def test_every_awkward_file_extracts(tmp_path, backbone):
    report = extract(SHARED / "awkward_videos", tmp_path / "s", backbone=backbone, grid=4)
    store = open_store(tmp_path / "s")
    assert (report.failed, report.videos) == ([], 14)
    assert store["nasa_13013_rotated.mp4"].size == (270, 480)
    assert store["discard_first_keyframe.mp4"].frame_indices[-1] == 24
    assert store[next(name for name in store.ids if name.startswith("hmdb51"))].frame_indices[-1] == 82


def test_decord_gives_the_same_frames_or_a_clear_error(tmp_path, backbone):
    pytest.importorskip("decord")
    write(tmp_path / "v" / "plain.mp4", numbered(40))
    write(tmp_path / "v" / "edited.mp4", numbered(90), fps=30, stamps=range(-20, 70))
    write(tmp_path / "v" / "offset.ts", numbered(90), fps=30, options={"g": "12"})
    with ThreadPoolExecutor() as apart:  # As root, this encoder gives its thread real-time priority for good.
        apart.submit(write, tmp_path / "v" / "av1.mkv", numbered(10), codec="libsvtav1").result()
    default, other = (
        extract(tmp_path / "v", tmp_path / "s", backbone=backbone, decoder=decoder, grid=4)
        for decoder in ("pyav", "decord")
    )
    assert "av1.mkv" in [failure["id"] for failure in other.failed] and not default.failed
    assert all("use the default decoder" in failure["error"] for failure in other.failed)
    expected, got = open_store(tmp_path / "s", default.features), open_store(tmp_path / "s", other.features)
    assert "plain.mp4" in got
    for name in got.ids:
        assert got[name].frame_indices.tolist() == expected[name].frame_indices.tolist()
        np.testing.assert_allclose(got[name].tokens, expected[name].tokens, atol=0.15)

"""A recording is what a player would show: its frames, its shape, its clock and its tones."""

from fractions import Fraction

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from clips import moving_square, number_of, numbered, save_frames, spoil_packet, tats, texture, write, write_coded
from readings import read, shown
from tats.errors import VideoError
from tats.extract.video.opening import open_video
from tats.sources import read_source
from tats.sources.frame_names import frame_names
from tats.store import summarise_store

GREY = moving_square(0, (1, 0), count=20).mean(axis=-1).astype(np.uint16)


def every_frame(path):
    return np.stack([frame.rgb() for frame in open_video(str(path)).frames()])


@pytest.mark.parametrize(
    "name",
    [
        "f{n}_left.jpg",
        "run2_f{n}.jpg",
        "f{n}_cam2.jpg",
        "{n}_{letters}.png",
        "cam1_{seconds}.png",
        "{milliseconds}.png",
        "2024-05-01_12-{minute:02}-{second:02}.{tenth}00.jpg",
        "20240501_12{minute:02}{second:02}_{tenth}00.jpg",
    ],
)
def test_frames_are_ordered_by_the_number_that_counts_them(name):
    def named(n):
        clock = {"minute": (n + 590) // 600, "second": (n + 590) // 10 % 60, "tenth": n % 10}
        return name.format(n=n, letters="zyx"[n % 3], seconds=n / 4, milliseconds=round(n * 33.37), **clock)

    found = frame_names(sorted(names := [named(n) for n in range(25)]))
    assert (found.names, found.places) == (names, list(range(25)))


@pytest.mark.parametrize(
    "other", ["flow_x_{:05}.jpg", "x_{:05}.jpg", "img_{:05}_mask.png", "depth{}.png", "cover1.jpg"]
)
def test_what_tools_save_beside_the_frames_is_left_out(other):
    frames = [f"img_{n:05}.jpg" for n in range(12)]
    assert frame_names([*frames, *{other.format(n) for n in range(12)}]).names == frames


@pytest.mark.parametrize(
    "pair",
    [("left_{}.jpg", "right_{}.jpg"), ("cam1_{}.jpg", "cam2_{}.jpg"), ("{}_0.png", "{}_1.png"), ("{}.jpg", "{}.png")],
)
def test_two_series_in_one_folder_are_refused(pair):
    with pytest.raises(VideoError, match="several series"):
        frame_names([name.format(n) for name in pair for n in range(12)])


def test_missing_frames_leave_later_ones_their_numbers_and_times(tmp_path):
    folder = save_frames(tmp_path / "a/clip", numbered(40))
    for number in range(5, 15):
        (folder / f"{number}.png").unlink()
    (reading,) = read(folder)
    assert shown(reading) == [0, 4, 4, 17, 22, 28, 33, 39] and reading.take.span.seconds[-1] == 1.56
    assert "is held, in: a/clip (10)" in read_source(tmp_path).notes[0]
    with pytest.raises(VideoError, match=r"between 3\.png and 1000\.png"):
        frame_names(["1.png", "2.png", "3.png", "1000.png"])


@pytest.mark.parametrize(
    "kind", ["thermal.png", "12 bits.tif", "float.tif", "colour.png", "colour.tif", "stack", "video"]
)
def test_a_narrow_band_of_many_bits_keeps_its_contrast(tmp_path, kind):
    deep = GREY * 16 if kind == "12 bits.tif" else GREY + 7700
    deep[:, 5, 5] = 0  # A dead pixel.
    path = tmp_path / {"stack": "a.tif", "video": "a.mkv"}.get(kind, "")
    if kind == "stack":
        cv2.imwritemulti(str(path), list(deep))
    elif kind == "video":
        write_coded(path, [av.VideoFrame.from_ndarray(one, "gray16le") for one in deep], "ffv1")
    else:
        deep = deep.astype(np.float32) / 300 if kind == "float.tif" else deep
        for number, one in enumerate(deep[..., None].repeat(3, axis=3) if "colour" in kind else deep):
            cv2.imwrite(str(path / f"{number}{kind[-4:]}"), one)
    got = every_frame(path)[..., 0]
    assert np.corrcoef(got.ravel(), GREY.ravel())[0, 1] > 0.98 and got.std() > GREY.std()
    assert np.ptp(got[:, :8, 8:], axis=0).max() == 0  # The background stays as it is.
    assert (read(path)[0].pixels[0, ..., 0] == got[0]).all()


def test_sixteen_bits_that_are_all_used_keep_their_high_byte(tmp_path):
    deep = np.interp(GREY, (100, 160), (3000, 60_000)).astype(np.uint16)
    assert (every_frame(save_frames(tmp_path, deep))[..., 0] == deep >> 8).all()


@pytest.mark.parametrize(
    ("suffix", "options", "step"),
    [
        ("tif", {}, 0.04),
        ("TIFF", {"description": "ImageJ=1.54\nframes=15\nfinterval=0.5\n"}, 0.5),
        ("png", {"duration": 100}, 0.1),
        ("webp", {"duration": 50, "lossless": True}, 0.05),
    ],
)
def test_an_image_file_of_many_pages_is_a_recording(tmp_path, suffix, options, step):
    first, *rest = map(Image.fromarray, numbered(15))
    (tmp_path / "wave").mkdir()
    for number in (1, 2):
        first.save(tmp_path / f"wave/trial{number}.{suffix}", save_all=True, append_images=rest, **options)
    clips = read_source(tmp_path).clips
    assert [(clip.id, clip.label) for clip in clips] == [(f"wave/trial{n}.{suffix}", "wave") for n in (1, 2)]
    (reading,) = read(clips[0].path)
    assert shown(reading) == list(range(0, 15, 2)) and reading.take.span.seconds[-1] == pytest.approx(14 * step)


def test_pages_that_are_not_only_times_are_refused(tmp_path):
    first, *rest = map(Image.fromarray, numbered(6))
    first.save(tmp_path / "a.tif", save_all=True, append_images=rest, description="ImageJ=1\nchannels=2\nframes=3\n")
    with pytest.raises(VideoError, match="channels or depths"):
        read(tmp_path / "a.tif")


def test_whatever_ffmpeg_reads_as_video_is_found(tmp_path):
    write(tmp_path / "a/1.h264", numbered(15))
    write(tmp_path / "a/2.m2v", numbered(15), fps=25, codec="mpeg2video")
    write(tmp_path / "a/3.mp4", numbered(15)).rename(tmp_path / "a/3.recording")
    write(tmp_path / "a/4.mkv", numbered(15)).rename(tmp_path / "a/4")
    (tmp_path / "a/notes.nfo").write_text("some words\n" * 500)
    (tmp_path / "a/noise.bin").write_bytes(np.random.default_rng(0).bytes(4000))
    Image.fromarray(numbered(1)[0]).save(tmp_path / "a/cover.tga")
    source = read_source(tmp_path)
    assert [shown(read(clip.path)[0]) for clip in source.clips] == [list(range(0, 15, 2))] * 4
    assert all(name in source.notes[0] for name in ("notes.nfo", "noise.bin", "cover.tga"))
    assert read_source(tmp_path / "a/3.recording").clips[0].id == "3.recording"


@pytest.mark.parametrize(("aspect", "rotation", "size"), [(2, 0, (192, 64)), (0.75, 0, (72, 64)), (2, 90, (64, 192))])
def test_pixels_that_are_not_square_get_their_shape(tmp_path, aspect, rotation, size):
    path = write(tmp_path / "a.mp4", numbered(8), aspect=Fraction(aspect), rotation=rotation)
    (reading,) = read(path)
    assert reading.take.size == size == every_frame(path).shape[2:0:-1]
    assert rotation or shown(reading) == list(range(8))


@pytest.mark.parametrize(("transfer", "signals"), [(18, (0.75, 0.44, 0)), (16, (0.58, 0.41, 0))])
def test_hdr_gets_ordinary_tones(tmp_path, transfer, signals):
    """White, middle grey and black, at the levels of ITU-R BT.2408."""
    planes = np.full((3, 64, 96), 512, np.uint16)
    planes[0] = np.repeat(64 + 876 * np.array(signals), 32)
    for plane, values in zip((frame := av.VideoFrame(96, 64, "yuv444p10le")).planes, planes, strict=True):
        plane.update(values)
    path = write_coded(tmp_path / "a.mkv", [frame], "ffv1", color_trc=transfer, color_primaries=9, colorspace=9)
    np.testing.assert_allclose(read(path)[0].pixels[0, 32, 16::32, 1], [255, 128, 0], atol=8)


def test_ycgco_is_converted(tmp_path):
    red, green, blue = colour = np.array([200, 40, 90])
    values = (red + 2 * green + blue) / 4, (2 * green - red - blue) / 4, (red - blue) / 2
    frame = av.VideoFrame(128, 64, "yuv444p")
    for plane, value, (zero, span) in zip(frame.planes, values, ((16, 219), (128, 224), (128, 224)), strict=True):
        plane.update(np.full(plane.buffer_size, round(zero + value * span / 255), np.uint8))
    path = write_coded(tmp_path / "a.mp4", [frame], "libx264", colorspace=8)
    np.testing.assert_allclose(read(path)[0].pixels[0, 32, 32], colour, atol=6)


@pytest.mark.parametrize("name", ["a.mkv", "a.mp4"])
def test_of_several_streams_the_one_that_a_player_picks_is_read(tmp_path, name):
    with av.open(str(tmp_path / name), "w") as file:
        preview, main = (file.add_stream("libx264", rate=10, width=side, height=64) for side in (16, 96))
        main.disposition = av.stream.Disposition.default
        for stream in (preview, main):
            for rgb in numbered(8):
                file.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
            file.mux(stream.encode())
    assert shown(read(tmp_path / name)[0]) == list(range(8))


@pytest.mark.parametrize(
    ("suffix", "codec", "second_starts"),
    [("mpg", "mpeg2video", 0), ("ts", "libx264", 0), ("ts", "libx264", 25 * 30_000)],
)
def test_joined_files_play_one_after_the_other(tmp_path, suffix, codec, second_starts):
    frames, how = numbered(100), {"fps": 25, "codec": codec, "options": {"bf": "2"}}
    first = write(tmp_path / f"a.{suffix}", frames[:50], **how)
    second = write(tmp_path / f"b.{suffix}", frames[50:], stamps=range(second_starts, second_starts + 50), **how)
    (joined := tmp_path / f"c.{suffix}").write_bytes(first.read_bytes() + second.read_bytes())
    early, late = read(joined, [(0.4, 1), (3, 3.6)])
    assert (shown(early), shown(late)) == (list(range(10, 25, 2)), list(range(75, 90, 2)))


def test_one_bad_packet_near_the_end_costs_one_frame_and_is_reported(tmp_path, backbone):
    spoil_packet(write(tmp_path / "v/a.mp4", numbered(40), options={"bf": "0"}), 38)
    done = tats("extract", tmp_path / "v", "--store", tmp_path / "s", "--backbone", backbone, "--grid", 4, "--strict")
    assert "a.mp4: from 3.17 s, 1 of its 40 frames cannot be decoded" in done.stdout
    summary = summarise_store(tmp_path / "s")
    assert summary["videos"] == 1 and [clip["id"] for clip in summary["damaged"]] == ["a.mp4"]


@pytest.mark.parametrize("bad", [0, 22])
def test_windows_clear_of_a_bad_packet_keep_their_frames_and_the_others_fail(tmp_path, bad):
    path = write(tmp_path / "a.mp4", numbered(60), fps=10, options={"x264-params": "keyint=20:scenecut=0:bframes=0"})
    harmed, after = read(spoil_packet(path, bad), [(bad / 10, bad / 10 + 0.8), (4.5, 5.3)])
    assert harmed.error and shown(after) == list(range(45, 53)) and after.take.loss is None


def test_windows_before_a_cut_are_kept(tmp_path):
    frames = np.maximum(numbered(60), np.stack([texture(seed, 64, 96) for seed in range(60)]) // 4)
    path = write(tmp_path / "a.mkv", frames, fps=10, options={"bf": "0"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    before, across, whole = read(path, [(0.5, 1.3), (1, 5.5), (None, None)])
    assert shown(before) == list(range(5, 13)) and "truncated" in across.error and "truncated" in whole.error


@pytest.mark.parametrize(
    ("window", "fits"), [((0, 500), False), ((0.9, 60), False), ((0.9, 1.5), False), ((0, 1.4), True)]
)
def test_a_window_may_end_only_a_little_past_its_video(tmp_path, window, fits):
    (reading,) = read(write(tmp_path / "a.mp4", numbered(12)), [window])
    assert number_of(reading.pixels[-1]) == 11 if fits else "and the video at 1.00 s" in reading.error

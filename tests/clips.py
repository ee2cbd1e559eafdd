"""Generated videos whose content is known, and a way to call the command line."""

import json
import multiprocessing
import os
import subprocess
import sys
from dataclasses import fields
from fractions import Fraction
from pathlib import Path
from tempfile import NamedTemporaryFile

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from tats.cli import main
from tats.extract.memory import every_feature
from tats.extract.video.reading import read_video
from tats.sources import ClipSource

REPOSITORY = Path(__file__).parent.parent
SHARED = REPOSITORY.parent / "shared" / "data"
needs_shared = pytest.mark.skipif(not SHARED.is_dir(), reason="the public research data is not beside the checkout")
MOVES = {"left": (-1, 0), "right": (1, 0), "up": (0, -1), "down": (0, 1), "dive": (1, 1), "climb": (-1, -1)}


def texture(seed, height, width, blur=2):
    noise = np.random.default_rng(seed).random((height, width, 3), np.float32)
    noise = cv2.GaussianBlur(noise, (0, 0), blur)
    return ((noise - noise.mean()) / noise.std() * 45 + 128).clip(0, 255).astype(np.uint8)


def moving_square(seed, move, count=12, side=96):
    rng = np.random.default_rng(seed)
    background, square = texture(seed, side, side), texture(seed + 1000, 28, 28)
    start = side // 2 - 14 + rng.integers(-5, 6, 2)
    frames = np.repeat(background[None], count, axis=0)
    for number, frame in enumerate(frames):
        x, y = (start + np.array(move) * 36 * (number / count - 0.5)).astype(int)
        frame[y : y + 28, x : x + 28] = square
    return frames


def numbered(count, height=64, width=96):
    """Each frame shows its own number as eight bars."""
    bits = (np.arange(count)[:, None] >> np.arange(8)) & 1
    rows = np.repeat(bits * 255, width // 8, axis=1).astype(np.uint8)
    return np.ascontiguousarray(np.broadcast_to(rows[:, None, :, None], (count, height, width, 3)))


def number_of(frame):
    bars = frame[len(frame) // 2, frame.shape[1] // 16 :: frame.shape[1] // 8, 0][:8] > 127
    return int(bars @ (1 << np.arange(8)))


def write(
    path,
    frames,
    fps=12,
    codec="libx264",
    options=None,
    container=None,
    stamps=None,
    rotation=0,
    title=None,
    aspect=None,
):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(f"file:{path}", "w", container_options=container or {}) as file:
        if title:
            file.metadata["title"] = title
        stream = file.add_stream(codec, rate=Fraction(fps).limit_denominator(1001), options=options or {})
        stream.cctx.height, stream.cctx.width = frames[0].shape[:2]
        stream.cctx.thread_count = 1
        if aspect:
            stream.cctx.sample_aspect_ratio = aspect
        if rotation:
            stream.set_display_rotation(rotation)
        for number, rgb in enumerate(frames):
            frame = av.VideoFrame.from_ndarray(rgb, "rgb24")
            frame.pts = number if stamps is None else stamps[number]
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


def write_coded(path, frames, codec, **colours):
    """From frames in the pixel format that the file should have."""
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=25, width=frames[0].width, height=frames[0].height)
        stream.cctx.pix_fmt = frames[0].format.name
        for name, value in colours.items():
            for tagged in (stream.cctx, *frames):
                setattr(tagged, name, value)
        for frame in (*frames, None):
            file.mux(stream.encode(frame))
    return path


def spoil_packet(path, number):
    with av.open(str(path)) as file:
        packet = list(file.demux(video=0))[number]
    with path.open("r+b") as file:
        file.seek(packet.pos)
        file.write(b"\xff" * packet.size)
    return path


def save_frames(folder, frames):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(frames):
        Image.fromarray(pixels).save(folder / f"{number}.png")
    return folder


def write_classes(folder, classes=tuple(MOVES), count=4, seed=0):
    for class_number, name in enumerate(classes):
        for number in range(count):
            write(folder / name / f"{number}.mp4", moving_square(seed + 50 * class_number + number, MOVES[name]))
    return folder


def footage_of(video, stages, windows=((None, None),)):
    clips = [ClipSource(str(window), "", start_seconds=window[0], end_seconds=window[1]) for window in windows]
    return list(read_video(video, [every_feature(clip, stages) for clip in clips], stages))


def _as_command(arguments, cwd, environment, outputs):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY), descriptor)
    sys.argv = ["tats", *arguments]
    main()


def tats(*arguments, code=0, cwd=None):
    """Runs the command line, which must exit with `code` and show no traceback.

    Its process is forked from one that has imported torch, which would otherwise take most of the time.
    """
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(
        ["torch", "torch._dynamo", "tats.predict", "tats.train", "tats.stad.evaluation", "pytest", "cv2"]
    )
    with NamedTemporaryFile("r") as out, NamedTemporaryFile("r") as err:
        given = [*map(str, arguments)], cwd or os.getcwd(), dict(os.environ), (out.name, err.name)
        process = context.Process(target=_as_command, args=given)
        process.start()
        process.join(300)
        process.kill()
        done = subprocess.CompletedProcess(arguments, process.exitcode, out.read(), err.read())
    assert done.returncode == code and "Traceback" not in done.stderr, done.stderr
    return done


def tats_json(*arguments, **options):
    return json.loads(tats(*arguments, "--json", **options).stdout)


def assert_same_clips(first, second):
    assert first.ids == second.ids and first.labels == second.labels
    for clip_id in first.ids:
        assert_same_clip(first[clip_id], second[clip_id])


def assert_same_clip(first, second):
    for field in fields(first):
        if isinstance(value := getattr(first, field.name), np.ndarray):
            np.testing.assert_array_equal(value, getattr(second, field.name), field.name, strict=True)

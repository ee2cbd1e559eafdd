"""Generated videos and large stores to measure on, and the command line with a stopwatch."""

import os
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from subprocess import DEVNULL, PIPE, TimeoutExpired
from typing import cast

import av
import cv2
import numpy as np
import psutil

from tats.demo.figures import ACTIONS, FPS, draw_clip
from tats.pictures.files import add_video
from tats.store import Store, index, layout
from tats.store.files import Files
from tats.store.rows import FeatureRows
from tats.store.segment import Entry, commit

Figures = dict[str, object]
_STAND_IN_CLASSES, _SEGMENT_CLIPS = 24, 64
DATA_SETS = {
    "SSv2": ((427, 240), 12, 4, ".webm", "libvpx-vp9", 200_000),
    "Kinetics": ((340, 256), 30, 10, ".mp4", "libx264", 400_000),
}
DISTINCT_CLIPS = 640
"""A gigabyte with DINOv2-B: far more than a processor's cache, and little enough to stay in memory."""


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak_mb: float
    """Of all its processes together."""


@contextmanager
def environment_for(checkout: Path | None) -> Iterator[dict[str, str]]:
    """In which Python imports that checkout of tats, or this one."""
    with tempfile.TemporaryDirectory() as folder:
        if checkout:
            Path(folder, "tats").symlink_to(checkout.absolute())
        yield os.environ | {"PYTHONPATH": os.pathsep.join([folder, *filter(None, [os.environ.get("PYTHONPATH")])])}


def command_cost(*arguments: object, cache: Path | None = None, checkout: Path | None = None) -> Cost:
    started, peak = time.perf_counter(), 0
    command, caching = [sys.executable, "-m", "tats.cli", *map(str, arguments)], {"TATS_CACHE": str(cache or "")}
    with (
        environment_for(checkout) as environment,
        psutil.Popen(command, stdout=DEVNULL, stderr=PIPE, env=environment | caching, text=True) as job,
    ):
        while True:
            with suppress(psutil.NoSuchProcess):
                peak = max(peak, sum(member.memory_info().rss for member in (job, *job.children(recursive=True))))
            try:
                errors = job.communicate(timeout=0.2)[1]
                break
            except TimeoutExpired:
                continue
    if job.returncode:
        raise RuntimeError(f"{command} failed: {errors}")
    return Cost(time.perf_counter() - started, peak / 1e6)


def write_clips(folder: Path, count: int, size: tuple[int, int], seconds: float) -> Path:
    """Drawn clips with sensor noise, so that they cost a decoder something. Long ones repeat their packets."""
    folder.mkdir(parents=True)
    for number in range(count):
        drawn = folder / f".{number}.mp4"
        if number < 4:
            add_video(drawn, _noisy_frames(number, size), FPS)
        _repeat(folder / f".{number % 4}.mp4", folder / f"{number}.mp4", round(seconds / 2))
    return folder


def write_handheld_clips(folder: Path, count: int, like: str) -> Path:
    """Links to a few drawn clips with the size, length, codec and about the bit rate of one of DATA_SETS."""
    size, fps, seconds, suffix, codec, bit_rate = DATA_SETS[like]
    folder.mkdir(parents=True)
    for number in range(8):
        rng = np.random.default_rng(number)
        drawn = [cv2.resize(rgb, (size[0] + 32, size[1] + 32)) for rgb in draw_clip(ACTIONS[number], rng)]
        grain = cv2.GaussianBlur(rng.integers(0, 96, drawn[0].shape, np.uint8), (0, 0), 1.2)
        shake = 16 + 15 * np.sin(np.arange(fps * seconds)[:, None] / fps * rng.uniform(1, 3, 2))
        with av.open(str(folder / f".{number}{suffix}"), "w") as file:
            stream = cast(av.VideoStream, file.add_stream(codec, rate=fps, options={"cpu-used": "4"}))
            stream.cctx.width, stream.cctx.height, stream.cctx.bit_rate = *size, bit_rate
            for frame, corner in enumerate(shake):
                scene = cv2.addWeighted(drawn[frame * len(drawn) // len(shake)], 0.8, grain, 1, 0)
                rgb = cv2.getRectSubPix(scene, size, tuple(corner + np.array(size) / 2))
                file.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
            file.mux(stream.encode())
    for number in range(count):
        os.link(folder / f".{number % 8}{suffix}", folder / f"{number}{suffix}")
    return folder


def _noisy_frames(seed: int, size: tuple[int, int]) -> Iterator[np.ndarray]:
    rng = np.random.default_rng(seed)
    frames, noise = list(draw_clip(ACTIONS[seed], rng))[:FPS], rng.integers(0, 8, (size[1] + 64, size[0], 3), np.uint8)
    for rgb in frames + frames[::-1]:
        yield cv2.add(cv2.resize(rgb, size), noise[(start := rng.integers(64)) : start + size[1]])


def _repeat(two_seconds: Path, file: Path, times: int) -> None:
    with av.open(str(file), "w") as target:
        for repeat in range(times):
            with av.open(str(two_seconds)) as source:
                stream = target.streams[0] if repeat else target.add_stream_from_template(source.streams.video[0])
                for packet in source.demux():
                    if packet.pts is not None and packet.dts is not None:
                        offset = round(repeat * 2 / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                        target.mux(packet)


def stand_in_store(real: Store, folder: Path, count: int, channels: int | None = None) -> Path:
    """`count` clips that repeat `real`'s arrays, widened to `channels`. DISTINCT_CLIPS have their own bytes."""
    channels = channels or real.tokens.settings["channels"]
    files, tokens = Files(folder), replace(real.tokens, settings={**real.tokens.settings, "channels": channels})
    layout.create(files, [real.tracks, tokens])
    listed = real.listed.to_pylist()
    listed_as = [{"id": f"{n % _STAND_IN_CLASSES}/{n}.mp4", "label": str(n % _STAND_IN_CLASSES)} for n in range(count)]
    catalog = [listed[n % DISTINCT_CLIPS % len(listed)] | entry | {"split": None} for n, entry in enumerate(listed_as)]
    index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, catalog)
    for source, features in ((real.tracks, real.tracks), (real.tokens, tokens)):
        rows = FeatureRows(real.files, source, real.listed)
        columns = rows.table.to_pylist()
        for start in range(0, min(count, DISTINCT_CLIPS), _SEGMENT_CLIPS):
            entries = []
            for number in range(start, min(start + _SEGMENT_CLIPS, count, DISTINCT_CLIPS)):
                arrays = rows.read(number % len(listed))
                for name in arrays.keys() & {"codes", "cls"}:
                    arrays[name] = arrays[name][..., np.arange(channels) % arrays[name].shape[-1]]
                entries.append(Entry(columns[number % len(listed)] | _identity(catalog, number), arrays))
            commit(files, features, entries)
        written = index.rows_by_id(index.read_table(files, features.index, index.FEATURE_SCHEMA))
        repeats = [
            written[catalog[n % DISTINCT_CLIPS]["id"]] | _identity(catalog, n) for n in range(DISTINCT_CLIPS, count)
        ]
        index.write_part(files, features.index, index.FEATURE_SCHEMA, repeats)
    return folder


def _identity(catalog: list[dict[str, object]], number: int) -> dict[str, object]:
    return {"id": catalog[number]["id"], "source_sha256": f"{number:064x}"[::-1]}

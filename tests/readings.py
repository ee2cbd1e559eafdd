"""Reads a video as extraction does, in this process."""

from functools import partial
from types import SimpleNamespace

import torch

from clips import number_of
from tats.extract.colour import exact_rgb
from tats.extract.engine.reader import read_file
from tats.extract.engine.watchdog import NO_WATCHDOG
from tats.extract.frames import Batch, Frames
from tats.extract.stage import ClipJob, Extracted
from tats.sources import ClipSource
from tats.store import FeatureSet

EIGHT_FRAMES = SimpleNamespace(
    feature_sets=[FeatureSet("tokens", {})], frames=lambda span: span.sampled(8), enough_pixels=lambda size: None
)


def read(path, windows=((None, None),)):
    """For each window: its failure, or its `take` and upright `pixels`."""
    clips = [
        ClipJob(
            ClipSource(f"{number:03}", str(path), None, None, None, *window), {EIGHT_FRAMES.feature_sets[0].name: 1}
        )
        for number, window in enumerate(windows)
    ]
    readings = []
    for reply in read_file(clips, NO_WATCHDOG, [EIGHT_FRAMES], "pyav", threads=2):
        if isinstance(reply, Extracted):
            readings.append(reply)
            continue
        frames = Frames(Batch([reply], torch.device("cpu")), 0)
        rgb = frames.converted(partial(exact_rgb, size=reply.takes[0].size)).numpy()
        for take, rows in zip(frames.takes, frames.rows, strict=True):
            readings.append(SimpleNamespace(job=take.job, take=take, pixels=rgb[rows]))
    return sorted(readings, key=lambda reading: reading.job.source.id)


def shown(reading):
    return [number_of(frame) for frame in reading.pixels]

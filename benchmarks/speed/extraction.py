"""The extraction command beside the float32 models alone, and beside another checkout."""

import csv
import os
from collections.abc import Sequence
from pathlib import Path

import torch

from benchmarks.data.samples import Figures, command_cost, write_clips
from benchmarks.speed.official import LiveBackbone, decoded, seconds_of, transformers_detr
from tats.extract.pixels import normalised
from tats.extract.video.opening import open_video
from tats.runtime.hardware import core_count
from tats.sources import ClipSource, read_source
from tats.stad.detr.stage import DETECTORS, detector_size, find_detector
from tats.store import open_queries, summarise_store

_SAMPLE_CLIPS = 24


def _sample(videos: Path, count: int = _SAMPLE_CLIPS) -> Sequence[ClipSource]:
    clips = read_source(videos).clips
    return clips[:: -(-len(clips) // count)]


def command_speed(videos: Path, store: Path, options: Sequence[object], against: Path | None) -> tuple[float, Figures]:
    """Seconds a clip for the whole command, start-up included."""
    count, command = len(read_source(videos).clips), ("extract", videos, "--strict", *options, "--store")
    cost = command_cost(*command, store)
    sets = {entry["kind"]: entry["bytes"] / count / 1e6 for entry in summarise_store(store)["feature_sets"]}
    figures: Figures = {
        "clips": count,
        "clips a second": count / cost.seconds,
        "peak MB": round(cost.peak_mb),
        "MB a clip: tokens, tracks": f"{sets['tokens']:.2f}, {sets['tracks']:.2f}",
    }
    if against:
        other = command_cost(*command, store.with_name(f"{store.name}-other"), checkout=against)
        figures["times as fast as the other checkout"] = other.seconds / cost.seconds
    return cost.seconds / count, figures


def extraction_speed(
    videos: Path, store: Path, options: Sequence[object], live: LiveBackbone, against: Path | None
) -> Figures:
    """The whole command on every clip, against the baseline on a sample."""
    paths = [clip.path for clip in _sample(videos)]
    decoding, model = live.clip_seconds(paths)
    every_frame = seconds_of(lambda: [sum(1 for _ in open_video(path, core_count()).frames()) for path in paths])
    seconds, figures = command_speed(videos, store, options, against)
    return figures | {
        "times as fast as decord and transformers": (decoding + model) / seconds,
        "time over decoding every frame and transformers": seconds / (every_frame / len(paths) + model),
    }


def list_windows(recordings: Path, file: Path) -> Path:
    """Of 2 s, one each second."""
    with file.open("w", newline="", encoding="utf-8") as listing:
        rows = csv.writer(listing)
        rows.writerow(["path", "start", "end"])
        for path in sorted({clip.path for clip in read_source(recordings).clips}):
            rows.writerows(
                [path, start, start + 2] for start in range(int(open_video(path).expected_seconds()[-1]) - 1)
            )
    return file


def detr_speed(videos: Path, scratch: Path, device: torch.device) -> Figures:
    """The whole command on a sample, against transformers' float32 DETR on decoded frames, one at a time."""
    sample, listing = _sample(videos, 40), scratch / "sample"
    listing.mkdir()
    for number, clip in enumerate(sample):
        os.symlink(clip.path, listing / f"{number}{Path(clip.path).suffix}")
    cost = command_cost("stad", "extract", listing, "--store", scratch / "queries", "--strict", "--device", device)
    store = open_queries(scratch / "queries")
    frames = sum(store.fact(name, "frame_count") for names in store.windows.values() for name in names)
    model = transformers_detr(find_detector(DETECTORS[0]).folder).to(device)
    pixels = normalised(decoded(sample[0].path, 40)).permute(0, 3, 1, 2).to(device)
    width, height = detector_size((pixels.shape[3], pixels.shape[2]), None)
    pixels = torch.nn.functional.interpolate(pixels, (height, width))
    with torch.inference_mode():
        model(pixels[:1])
        usual = seconds_of(lambda: [model(frame[None]) for frame in pixels]) / len(pixels)
    return {
        "frames a second": frames / cost.seconds,
        "times transformers' float32 DETR": usual * frames / cost.seconds,
        "peak MB": round(cost.peak_mb),
        "kB a frame": summarise_store(scratch / "queries")["bytes"] / frames / 1e3,
    }


def extraction_memory(scratch: Path, backbone: str, minutes: float) -> Figures:
    peaks = {}
    for seconds in (4, 60 * minutes):
        videos = write_clips(scratch / f"{seconds}", 1, (1920, 1080), seconds)
        cost = command_cost("extract", videos, "--store", scratch / f"{seconds}-store", "--backbone", backbone)
        peaks[f"peak MB for {seconds:g} s of 1080p"] = round(cost.peak_mb)
    return dict(peaks)

"""Extraction beside the float32 models alone, and what each of its stages costs."""

import os
import time
from collections.abc import Sequence
from pathlib import Path

import cv2
import torch

from tats.benchmarks.official import LiveBackbone, decoded, seconds_of, transformers_detr
from tats.benchmarks.samples import command_cost, write_clips
from tats.extract import Settings, extract
from tats.extract.backbone import Backbone
from tats.extract.checkpoint import find_checkpoint
from tats.extract.key_frames import KeyFrames
from tats.extract.pixels import normalised
from tats.extract.reading import Reading, Wanted, read_video
from tats.extract.trackers import load_tracker
from tats.extract.video import open_video
from tats.hardware import core_count
from tats.sources import ClipSource, read_source
from tats.stad.cache import DETECTORS, find_detector
from tats.store import open_queries, open_store, summarise_store
from tats.store.files import Files
from tats.store.segment import Entry, commit

_SAMPLE_CLIPS = 24
FAST_SETTING = ("--tracker", "flow-fast")
Figures = dict[str, object]


def _sample(videos: Path, count: int = _SAMPLE_CLIPS) -> Sequence[ClipSource]:
    clips = read_source(videos).clips
    return clips[:: -(-len(clips) // count)]


def extraction_speed(
    videos: Path, store: Path, backbone: str, live: LiveBackbone, options: Sequence[str] = ()
) -> Figures:
    """The whole command on every clip, against the baseline on a sample."""
    count = len(read_source(videos).clips)
    paths = [clip.path for clip in _sample(videos)]
    decoding, model = live.clip_seconds(paths)
    every_frame = seconds_of(lambda: [sum(1 for _ in open_video(path, core_count()).frames()) for path in paths]) / len(
        paths
    )
    cost = command_cost(
        "extract", videos, "--store", store, "--strict", "--backbone", backbone, "--device", live.device, *options
    )
    sets = {entry["kind"]: entry["bytes"] / count / 1e6 for entry in summarise_store(store)["feature_sets"]}
    return {
        "clips": count,
        "clips a second": count / cost.seconds,
        "time over the float32 backbone's": cost.seconds / count / model,
        "time over decord's and the backbone's": cost.seconds / count / (decoding + model),
        "time over decoding every frame and the backbone": cost.seconds / count / (every_frame + model),
        "peak MB": round(cost.peak_mb),
        "MB a clip: tokens, tracks": f"{sets['tokens']:.2f}, {sets['tracks']:.2f}",
    }


def stage_costs(videos: Path, scratch: Path, backbone: str, device: torch.device) -> Figures:
    """Each stage alone, and the whole through Python. The device is busy for the backbone's share of the whole."""
    sample, threads = _sample(videos), cv2.getNumThreads()

    def read(tracker: str, *kinds: str) -> tuple[list[Reading], float]:
        started, wanted = time.process_time(), ([Wanted(clip, dict.fromkeys(kinds, 1))] for clip in sample)
        readings = [reading for one in wanted for reading in read_video(one, Settings(), load_tracker(tracker))]
        return readings, (time.process_time() - started) / len(sample)

    cv2.setNumThreads(1)
    (_, decoding), (_, coarse) = read("flow", "tokens"), read("flow-fast", "tokens", "tracks")
    readings, reading = read("flow", "tokens", "tracks")
    cv2.setNumThreads(threads)
    model, clips = (
        Backbone(find_checkpoint(backbone), device, "auto"),
        [r.pixels for r in readings if r.pixels is not None],
    )
    tokens = model.embed(clips)
    embedding = seconds_of(lambda: model.embed(clips)) / len(clips)

    report = extract(videos, scratch / "python", backbone=backbone, device=str(device))
    store, started = open_store(scratch / "python"), time.process_time()
    for features in (store.tracks, store.tokens):
        made = tokens if features.kind == "tokens" else [{}] * len(tokens)
        arrays = (one.arrays[features.kind] | more for one, more in zip(readings, made, strict=True))
        commit(
            Files(scratch / "written"),
            features,
            [Entry({"id": str(n), "generation": 1}, a) for n, a in enumerate(arrays)],
        )
    writing = (time.process_time() - started) / len(clips)
    limits = {"decoding and tracking": reading / core_count(), "the backbone": embedding, "writing": writing}
    return {
        "CPU ms a clip: decoding": 1e3 * decoding,
        "CPU ms a clip: tracking with flow": 1e3 * (reading - decoding),
        "CPU ms a clip: tracking with flow-fast": 1e3 * (coarse - decoding),
        "CPU ms a clip: writing": 1e3 * writing,
        f"ms a clip: the backbone on {model.describe()}": 1e3 * embedding,
        "clips a second through Python": report.extracted / report.seconds,
        f"{device.type} busy with the backbone, percent": min(
            100.0, 100 * embedding * report.extracted / report.seconds
        ),
        f"the limit, with {core_count()} cores": max(limits, key=limits.__getitem__),
    }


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
    width, height = KeyFrames(every=1, short_side=None).size_for((pixels.shape[3], pixels.shape[2]))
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

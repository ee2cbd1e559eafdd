"""Extraction's time beside the backbone's own, and its memory beside a video's length."""

import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import psutil
import torch

from tats.demo.figures import draw_clip
from tats.extract import Settings
from tats.extract.checkpoint import find_checkpoint
from tats.extract.reading import Wanted, read_video
from tats.extract.trackers import load_tracker
from tats.pictures.files import write_video
from tats.sources import read_source

_SAMPLE_CLIPS = 40


def extraction_speed(videos: Path, scratch: Path, backbone: str, precision: str) -> dict[str, float]:
    """The whole command on every clip, against transformers' float32 model alone on a sample of their frames."""
    from transformers import AutoModel

    clips = read_source(videos).clips
    sample = [Wanted(clip, {"tokens": 1}) for clip in clips[:: max(1, len(clips) // _SAMPLE_CLIPS)]]
    cv2.setNumThreads(1)

    def read_sample(*kinds: str) -> tuple[list[np.ndarray], float]:
        started = time.process_time()
        wanted = ([Wanted(clip.source, dict.fromkeys(kinds, 1))] for clip in sample)
        readings = [reading for one in wanted for reading in read_video(one, Settings(), load_tracker("flow"))]
        return [reading.pixels for reading in readings if reading.pixels is not None], time.process_time() - started

    (pixels, decode_cpu), (_, both_cpu) = read_sample("tokens"), read_sample("tokens", "tracks")
    model = AutoModel.from_pretrained(find_checkpoint(backbone).folder)
    batches = [torch.from_numpy(frames).permute(0, 3, 1, 2) / 64 - 2 for frames in pixels]
    with torch.inference_mode():
        model(batches[0])
        started, cpu_started = time.perf_counter(), time.process_time()
        for batch in batches:
            model(batch)
        backbone_seconds, backbone_cpu = time.perf_counter() - started, time.process_time() - cpu_started

    options = ["--backbone", backbone, "--precision", precision, "--device", "cpu"]
    seconds, _ = _run_extraction(videos, scratch / "speed", options)
    return {
        "clips": len(clips),
        "clips_per_second": len(clips) / seconds,
        "time_over_float32_backbone": seconds / len(clips) / (backbone_seconds / len(batches)),
        "tracker_cpu_over_float32_backbone": (both_cpu - decode_cpu) / backbone_cpu,
    }


def extraction_memory(scratch: Path, backbone: str, minutes: float) -> dict[str, float]:
    """Peak memory of all processes, in MB, for 1080p videos of 5 seconds and of `minutes`."""
    short, long, fps = scratch / "short.mp4", scratch / "long.mp4", 10
    frames = [cv2.resize(frame, (1920, 1080)) for frame in draw_clip("wave", np.random.default_rng(0))][:25]
    write_video(short, frames + frames[::-1], fps)
    with av.open(str(long), "w") as target:  # Repeats the packets: encoding an hour would take an hour.
        for repeat in range(round(minutes * 12)):
            with av.open(str(short)) as source:
                stream = target.streams[0] if repeat else target.add_stream_from_template(source.streams.video[0])
                for packet in source.demux():
                    if packet.pts is not None and packet.dts is not None:
                        offset = round(repeat * 5 / packet.time_base)
                        packet.pts, packet.dts, packet.stream = packet.pts + offset, packet.dts + offset, stream
                        target.mux(packet)
    peaks = [_run_extraction(video, scratch / video.stem, ["--backbone", backbone])[1] for video in (short, long)]
    return {"minutes": minutes, "short_mb": peaks[0], "long_mb": peaks[1], "extra_mb": peaks[1] - peaks[0]}


def _run_extraction(source: Path, store: Path, options: list[str]) -> tuple[float, float]:
    """(seconds, peak MB)."""
    started, peak = time.perf_counter(), 0
    command = [sys.executable, "-m", "tats.cli", "extract", str(source), "--store", str(store), "--strict", *options]
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            try:
                peak = max(peak, sum(member.memory_info().rss for member in (job, *job.children(recursive=True))))
            except psutil.NoSuchProcess:
                continue
            time.sleep(0.1)
    if job.returncode:
        raise subprocess.CalledProcessError(job.returncode, command)
    return time.perf_counter() - started, peak / 1e6

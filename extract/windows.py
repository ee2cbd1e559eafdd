"""Cuts long clips into short windows, so that features of every frame stay small and resume in small steps."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

import numpy as np

from tats.errors import VideoError
from tats.extract.sampling import frame_range
from tats.extract.video.opening import open_video
from tats.runtime.hardware import core_count
from tats.sources.clips import ClipSource
from tats.sources.fingerprint import stat_of

WINDOW_SECONDS = 1.5
"""About as long as one action, and as the clips whose 8 frames the few-shot model was designed on."""
_FEWEST_FRAMES, _MOST_FRAMES = 8, 96


@dataclass(frozen=True)
class Cut:
    windows: dict[str, list[ClipSource]]
    """By the id of each clip that needs more than one."""
    frame_counts: dict[str, int]
    """Of every window and uncut clip, as far as packets tell."""


def frame_seconds(path: str, fps: float | None = None) -> np.ndarray | None:
    """None for a bad video: extraction meets the same fault, and reports it."""
    try:
        stat_of(path)
        return open_video(path, fps=fps).expected_seconds()
    except VideoError:
        return None


def cut_into_windows(clips: Sequence[ClipSource]) -> Cut:
    seconds_of = cache(frame_seconds)
    with ThreadPoolExecutor(min(core_count(), 16)) as pool:
        list(pool.map(lambda video: seconds_of(*video), {(clip.path, clip.fps) for clip in clips}))
    cut = Cut({}, {})
    for clip in clips:
        seconds = seconds_of(clip.path, clip.fps)
        first, stop = (0, 0) if seconds is None else frame_range(seconds, clip.start_seconds, clip.end_seconds)
        frames = cut.frame_counts[clip.id] = max(0, stop - first)
        if seconds is None or frames < 2 * _FEWEST_FRAMES:
            continue
        by_time = min(round((seconds[stop - 1] - seconds[first]) / WINDOW_SECONDS), frames // _FEWEST_FRAMES)
        starts = np.linspace(first, stop, max(by_time, -(-frames // _MOST_FRAMES)) + 1).round().astype(int)[1:-1]
        inner = sorted({float(seconds[start]) for start in starts} - {float(seconds[first])})
        for number, (start, end) in enumerate(
            pairwise([clip.start_seconds, *inner, clip.end_seconds]) if inner else ()
        ):
            name = f"{clip.id}#w={number + 1}/{len(inner) + 1}"
            window = replace(clip, id=name, start_seconds=start, end_seconds=end, window_of=clip.id)
            cut.windows.setdefault(clip.id, []).append(window)
            cut.frame_counts[name] = frames // (len(inner) + 1)
    return cut

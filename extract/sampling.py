"""Chooses the frames of a clip that get tokens, keep positions, and are tracked through."""

from dataclasses import dataclass
from itertools import pairwise
from math import ceil

import numpy as np

from tats.errors import VideoError

LONGEST_STEP_SECONDS = 0.11
PATH_STEPS = 21
"""A path has at least this many steps, so that motion between the sampled frames is kept."""


@dataclass(frozen=True)
class Sampling:
    """Frame indices. Each array holds the one before it; the first two repeat frames in a short clip."""

    sampled: np.ndarray
    path: np.ndarray
    tracked: np.ndarray

    @property
    def stride(self) -> int:
        """Path steps from one sampled frame to the next."""
        return (len(self.path) - 1) // (len(self.sampled) - 1)


def frame_range(seconds: np.ndarray, start_seconds: float | None, end_seconds: float | None) -> tuple[int, int]:
    """(first, stop) of the frames with start <= time < end. `seconds` has the time of every frame."""
    rounding = 1e-6
    first = int(np.searchsorted(seconds, (start_seconds or 0) - rounding))
    return first, len(seconds) if end_seconds is None else int(np.searchsorted(seconds, end_seconds - rounding))


def sample_clip(
    seconds: np.ndarray,
    start_seconds: float | None,
    end_seconds: float | None,
    frames: int,
    most_tracked: int | None,
) -> Sampling:
    first, stop = frame_range(seconds, start_seconds, end_seconds)
    if first == len(seconds):
        raise VideoError(f"the window starts at {start_seconds:g} s, after the last frame at {seconds[-1]:.2f} s")
    if stop <= first:
        raise VideoError("the window falls between two frames; make it longer")
    steps_per_frame = ceil(PATH_STEPS / (frames - 1))
    path = np.linspace(first, stop - 1, (frames - 1) * steps_per_frame + 1).round().astype(np.int64)
    tracked = [path[:1]]
    for before, after in pairwise(path):
        steps = max(1, ceil((seconds[after] - seconds[before]) / LONGEST_STEP_SECONDS))
        if most_tracked is not None:
            steps = min(steps, max(1, (most_tracked - 1) // (len(path) - 1)))
        tracked.append(np.linspace(before, after, steps + 1).round().astype(np.int64))
    return Sampling(path[::steps_per_frame], path, np.unique(np.concatenate(tracked)))

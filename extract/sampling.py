"""Chooses the frames of a clip that get tokens, keep positions, and are tracked through."""

from dataclasses import dataclass
from math import ceil

import numpy as np

from tats.errors import VideoError

LONGEST_STEP_SECONDS = 0.11
_ROUNDED_UP_SECONDS, _ROUNDED_UP_SHARE = 1, 0.05
"""A window may end this far past its video, as people round up and sound outlasts the picture."""
PATH_STEPS = 21
"""A path has at least this many steps, so that motion between the sampled frames is kept."""


@dataclass(frozen=True, eq=False)
class Span:
    """A clip's frames. They are numbered from the video's first; in a short clip the choices below repeat some."""

    first: int
    seconds: np.ndarray

    @property
    def last(self) -> int:
        return self.first + len(self.seconds) - 1

    def seconds_at(self, numbers: np.ndarray) -> np.ndarray:
        return np.asarray(self.seconds[numbers - self.first])

    def path(self, frames: int) -> np.ndarray:
        """Where tracks are kept. Every `path_stride`-th is one of the `frames` sampled frames."""
        return np.linspace(self.first, self.last, (frames - 1) * path_stride(frames) + 1).round().astype(np.int64)

    def sampled(self, frames: int) -> np.ndarray:
        return self.path(frames)[:: path_stride(frames)]

    def tracked(self, frames: int, most_steps: int) -> np.ndarray:
        """[S - 1, n + 1]: the way from each frame of the path to the next. A way that needs fewer steps ends early."""
        path = self.path(frames)
        lengths = np.diff(path)
        wanted = np.ceil(np.diff(self.seconds_at(path)) / LONGEST_STEP_SECONDS).clip(1, lengths.clip(1))
        steps = wanted.clip(max=max(1, most_steps // len(lengths)))
        shares = (np.arange(steps.max() + 1) / steps[:, None]).clip(max=1)
        # Flow is cached from a way's last step, so that one stays short however long the clip is.
        hurried = np.flatnonzero((wanted > 2 * steps) & (steps > 1))
        shares[hurried, :-1] = np.linspace(0, 1 - 1 / wanted[hurried], shares.shape[1] - 1, axis=1)
        return (path[:-1, None] + shares * lengths[:, None]).round().astype(np.int64)


def path_stride(frames: int) -> int:
    """Path steps from one sampled frame to the next."""
    return ceil(PATH_STEPS / (frames - 1))


def frame_range(seconds: np.ndarray, start_seconds: float | None, end_seconds: float | None) -> tuple[int, int]:
    """(first, stop) of the frames with start <= time < end. `seconds` has the time of every frame."""
    rounding = 1e-6
    first = int(np.searchsorted(seconds, (start_seconds or 0) - rounding))
    return first, len(seconds) if end_seconds is None else int(np.searchsorted(seconds, end_seconds - rounding))


def span_of(seconds: np.ndarray, start_seconds: float | None, end_seconds: float | None) -> Span:
    first, stop = frame_range(seconds, start_seconds, end_seconds)
    if first == len(seconds):
        raise VideoError(f"the window starts at {start_seconds:g} s, after the last frame at {seconds[-1]:.2f} s")
    duration = seconds[-1] * len(seconds) / max(1, len(seconds) - 1)
    if end_seconds is not None and (beyond := end_seconds - duration) > 0:
        length = end_seconds - (start_seconds or 0)
        if beyond > 1e-6 + _ROUNDED_UP_SHARE * length and beyond >= min(_ROUNDED_UP_SECONDS, length / 2):
            raise VideoError(
                f"the window ends at {end_seconds:g} s, and the video at {duration:.2f} s; times must be in seconds"
            )
    if stop <= first:
        raise VideoError("the window falls between two frames; make it longer")
    return Span(first, seconds[first:stop])

"""A moment is judged by its own descriptions, and by their means over some time before and after it."""

from dataclasses import dataclass

import numpy as np

from tats.predict.timeline.moments import Moments

BEHIND, AHEAD = 21, 14
"""The furthest that any window reaches, in moments."""
_AT_ONCE, _SHORT = 32, 4
WEIGHTS = {
    "scene": 0.3,
    "mover": 0.6,
    "actor": 0.6,
    "outline": 1.4,
    "area": 0.3,
    "effort": 0.4,
    "sweep": 0.9,
    "gait": 0.4,
    "swell": 0.7,
    "route": 0.9,
}
"""Of each description, before the examples have shown which tell their classes apart."""


@dataclass(frozen=True)
class Window:
    first: int
    last: int
    """In moments from the one that is judged."""
    weight: float


def windows_for(usual_moments: float, *, in_context: bool) -> list[Window]:
    """In proportion to the usual mark. Clips that were cut out tell nothing of what comes before or after."""
    now, near, far = (
        min(round(usual_moments * share), most) for share, most in ((1 / 16, 1), (1 / 4, 6), (0.65, AHEAD))
    )
    near = max(near, 1)
    windows = [Window(-now, now, 1), Window(-near, -1, 0.5), Window(1, near, 0.5)]
    if in_context and far > near:
        weight = 0.4 * min(1, usual_moments / 20) ** 2
        windows += [Window(-3 * far // 2, -near, weight), Window(near, far, weight)]
    return windows


def _bounds(window: Window, moments: np.ndarray, total: int) -> tuple[np.ndarray, np.ndarray]:
    """The first and the stop of the window around these moments, within a recording of `total`."""
    return (moments + window.first).clip(0, total - 1), (moments + window.last).clip(0, total - 1) + 1


def means(values: np.ndarray, window: Window) -> np.ndarray:
    """[T, width] from the same."""
    first, stop = _bounds(window, np.arange(len(values)), len(values))
    if window.first <= 0 <= window.last <= window.first + _SHORT:  # Many times faster than running sums.
        padded, total = (
            np.pad(values.astype(np.float32, copy=False), [(-window.first, window.last), (0, 0)]),
            len(values),
        )
        shifted = (padded[shift : shift + total] for shift in range(window.last - window.first + 1))
        return np.asarray(sum(shifted) / (stop - first).astype(np.float32)[:, None])
    sums = np.zeros((len(values) + 1, values.shape[1]))
    np.cumsum(values, axis=0, dtype=float, out=sums[1:])
    return np.asarray((sums[stop] - sums[first]) / (stop - first)[:, None], np.float32)


def means_at(values: np.ndarray, window: Window, moments: np.ndarray) -> np.ndarray:
    """The same for a few moments. Of wide values, that is many times faster."""
    first, stop = _bounds(window, moments, len(values))
    result = np.empty((len(moments), values.shape[1]), np.float32)
    for start in range(0, len(moments), _AT_ONCE):
        some = slice(start, start + _AT_ONCE)
        near = np.arange(first[some].min(), stop[some].max())
        inside = (near >= first[some, None]) & (near < stop[some, None])
        result[some] = (inside / inside.sum(axis=1, keepdims=True)).astype(np.float32) @ values[near[0] : near[-1] + 1]
    return result


def side_by_side(moments: Moments) -> np.ndarray:
    """float32 [T, all widths]."""
    return np.concatenate([moments[name] for name in WEIGHTS], axis=1, dtype=np.float32)

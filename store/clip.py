"""One clip's cached features.

Shapes: T sampled frames, P points, S path steps, D channels.
"""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np


@dataclass(frozen=True, eq=False)
class Clip:
    id: str
    label: str | None
    size: tuple[int, int]
    """(width, height) of the upright frame."""
    frame_indices: np.ndarray = field(repr=False)
    """int [T], counted in decoded frames from 0."""
    seconds: np.ndarray = field(repr=False)
    """float64 [T], from the video's first frame."""
    tracks: np.ndarray = field(repr=False)
    """float32 [T, P, 2], x then y in pixels. Before its birth a point waits at its seed."""
    visible: np.ndarray = field(repr=False)
    """bool [T, P], false before birth."""
    birth: np.ndarray = field(repr=False)
    """int [P], the sampled frame on which each point was seeded."""
    paths: np.ndarray = field(repr=False)
    """float32 [S, P, 2], the tracks in pixels at finer steps; every (S - 1) / (T - 1)-th is a sampled frame."""
    path_visible: np.ndarray = field(repr=False)
    """bool [S, P]."""
    path_seconds: np.ndarray = field(repr=False)
    """float64 [S]."""
    flow: np.ndarray = field(repr=False)
    """float32 [S - 1, samples, 5], dense flow where each step is busiest; store_schema.md has the units."""
    codes: np.ndarray = field(repr=False)
    """int8 [T, rows, cols, D], the patch tokens as stored."""
    scale: np.ndarray = field(repr=False)
    """float32 [T, rows, cols]."""
    cls: np.ndarray = field(repr=False)
    """float32 [T, D], the CLS tokens."""

    @property
    def stride(self) -> int:
        """Path steps from one sampled frame to the next."""
        return (len(self.paths) - 1) // (len(self.tracks) - 1)

    @cached_property
    def tokens(self) -> np.ndarray:
        """float32 [T, rows, cols, D]."""
        return np.asarray(self.codes * self.scale[..., None])

"""One clip's features.

Shapes: T sampled frames, P points, S path steps, D channels.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from tats.store.arrays import PATH_UNITS, Arrays
from tats.store.layout import FeatureSet


@dataclass(frozen=True, eq=False)
class Pooled:
    """What an encoder makes of whole frames. Where it reads text, that is in the same space."""

    features: str
    """The name of their feature set."""
    vectors: np.ndarray = field(repr=False)
    """float32 [K, channels]."""
    frame_indices: np.ndarray = field(repr=False)
    """int [K, n], the frames that each vector is of."""
    seconds: np.ndarray = field(repr=False)
    """float64 [K], their mean time."""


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
    region: tuple[float, float, float, float] = (0, 0, 1, 1)
    """What the patches cover: left, top, width and height, in fractions of the frame."""
    pooled: Mapping[str, Pooled] = field(default_factory=dict, repr=False)
    """By backbone."""

    @property
    def stride(self) -> int:
        """Path steps from one sampled frame to the next."""
        return (len(self.paths) - 1) // (len(self.tracks) - 1)

    def patch_cells(self, xy: np.ndarray) -> np.ndarray:
        """row * cols + col of the patch that holds each position in pixels, or of the nearest if none does."""
        (_, rows, cols), (corner, extent) = self.scale.shape, np.reshape(self.region, (2, 2)) * self.size
        col, row = np.moveaxis(np.floor((xy - corner) * (cols, rows) / extent).astype(np.int64), -1, 0)
        return np.asarray(row.clip(0, rows - 1) * cols + col.clip(0, cols - 1))

    @cached_property
    def tokens(self) -> np.ndarray:
        """float32 [T, rows, cols, D]."""
        return np.asarray(self.codes * self.scale[..., None])


def covered_region(size: tuple[int, int], tokens: FeatureSet) -> tuple[float, float, float, float]:
    if (short_side := tokens.settings.get("resized_short_side")) is None:
        return 0, 0, 1, 1
    width, height = (tokens.settings["image_size"] / short_side * min(size) / side for side in size)
    return (1 - width) / 2, (1 - height) / 2, width, height


def assemble_clip(
    clip_id: str,
    label: str | None,
    size: tuple[int, int],
    tracks: Arrays,
    tokens: Arrays,
    token_set: FeatureSet,
    pooled: Sequence[tuple[FeatureSet, Arrays]],
) -> Clip:
    """From arrays as store_schema.md has them."""
    path = _by_time(tracks["path"])
    paths = path * (np.array(size, np.float32) / PATH_UNITS)[None].repeat(path.shape[1], axis=0)
    return Clip(
        id=clip_id,
        label=label,
        size=size,
        frame_indices=tokens["frame_indices"].copy(),
        seconds=tokens["seconds"].copy(),
        tracks=_by_time(tracks["xy"]),
        visible=tracks["visible"].T.copy(),
        birth=tracks["birth"].astype(np.int64),
        paths=paths,
        path_visible=tracks["path_visible"].T.copy(),
        path_seconds=tracks["path_seconds"].copy(),
        flow=_widened(tracks["flow"]),
        codes=tokens["codes"],
        scale=tokens["scale"],
        cls=_widened(tokens["cls"]),
        region=covered_region(size, token_set),
        pooled={features.origin["backbone"]: Pooled(features.name, **arrays) for features, arrays in pooled},
    )


def _by_time(xy: np.ndarray) -> np.ndarray:
    """[steps, P, 2] from [P, steps, 2]. Moving each pair as one number is several times faster."""
    return np.ascontiguousarray(xy).view(f"u{2 * xy.itemsize}").swapaxes(0, 1).copy().view(xy.dtype)


_EVERY_HALF = np.arange(1 << 16, dtype=np.uint16).view(np.float16).astype(np.float32)


def _widened(halves: np.ndarray) -> np.ndarray:
    return _EVERY_HALF.take(halves.view(np.uint16), mode="wrap")

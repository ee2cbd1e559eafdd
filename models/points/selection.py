"""Chooses which of a clip's tracks the model sees."""

import zlib
from dataclasses import dataclass

import numpy as np

from tats.errors import require_choice, require_range
from tats.models.points.camera import analyse_motion
from tats.store import Clip

SELECTIONS = ("motion", "random", "length", "hod")
SEED_FRAMES = ("all", "first")
HOD_BINS = 8


@dataclass(frozen=True, kw_only=True)
class PointSettings:
    """Which of a clip's cached tracks become tokens."""

    points: int
    """0 is the no-points baseline: the patch grid, standing still."""
    selection: str
    seed_frames: str = "all"

    def __post_init__(self) -> None:
        require_range("--points", self.points, 0, 2048)
        require_choice("--selection", self.selection, SELECTIONS)
        require_choice("--seed-frames", self.seed_frames, SEED_FRAMES)

    def changed(
        self, points: int | None = None, selection: str | None = None, seed_frames: str | None = None
    ) -> "PointSettings":
        return PointSettings(
            points=self.points if points is None else points,
            selection=selection or self.selection,
            seed_frames=seed_frames or self.seed_frames,
        )


USUAL_POINTS = PointSettings(points=192, selection="motion")


def steady_rng(clip: Clip) -> np.random.Generator:
    """Depends on the clip alone, so that its embedding never varies."""
    return np.random.default_rng(zlib.crc32(clip.cls.tobytes()))


def select_points(
    clip: Clip, settings: PointSettings, rng: np.random.Generator, salience: np.ndarray | None = None
) -> np.ndarray:
    """At most `settings.points` track numbers, none twice."""
    candidates = (
        np.flatnonzero(clip.birth == clip.birth.min())
        if settings.seed_frames == "first"
        else np.arange(len(clip.birth))
    )
    candidates = rng.permutation(candidates)
    if settings.selection == "motion":
        salience = analyse_motion(clip).salience if salience is None else salience
        candidates = candidates[np.argsort(-salience[candidates], kind="stable")]
    elif settings.selection != "random" and len(candidates) > settings.points:
        moves = np.diff(clip.tracks[:, candidates] / clip.size, axis=0)  # [T - 1, P, 2]
        strata = _length_strata(moves) if settings.selection == "length" else _direction_strata(moves, rng)
        candidates = candidates[_round_robin(strata)]
    return candidates[: settings.points]


def _length_strata(moves: np.ndarray) -> np.ndarray:
    lengths = np.linalg.norm(moves, axis=-1).sum(axis=0)
    return np.digitize(lengths, np.linspace(lengths.min(), lengths.max(), HOD_BINS + 1)[1:-1])


def _direction_strata(moves: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Clusters of the tracks' histograms of oriented displacements."""
    from scipy.cluster.vq import kmeans

    bins = np.round(np.arctan2(moves[..., 1], moves[..., 0]) / (2 * np.pi) * HOD_BINS).astype(int) % HOD_BINS
    histograms = (np.eye(HOD_BINS)[bins] * np.linalg.norm(moves, axis=-1, keepdims=True)).sum(axis=0)
    starts = histograms[rng.permutation(len(histograms))[:HOD_BINS]]
    centres, _ = kmeans(histograms, starts)
    return np.linalg.norm(histograms[:, None] - centres, axis=-1).argmin(axis=1)


def _round_robin(strata: np.ndarray) -> np.ndarray:
    """An order that takes one from each stratum in turn."""
    turn = np.zeros(len(strata), np.int64)
    for stratum in np.unique(strata):
        turn[strata == stratum] = np.arange((strata == stratum).sum())
    return np.argsort(turn, kind="stable")

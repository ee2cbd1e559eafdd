"""Separates the camera's motion from the points' own.

Shapes: S path steps, P points. Lengths are in frame sizes (the root of the frame's area), from its centre.
"""

from dataclasses import dataclass

import numpy as np

from tats.store import Clip

_FIT_POINTS = 192
_TRACKING_NOISE = 3e-4


@dataclass(frozen=True)
class ClipMotion:
    camera: np.ndarray
    """[S - 1, 3, 2]: takes (x, y, 1) to the move that the camera alone would give."""
    salience: np.ndarray
    """[P]: how much faster than the background's jitter each point moves while visible."""


def positions(clip: Clip, points: np.ndarray | slice) -> np.ndarray:
    size = np.array(clip.size, np.float32)
    return np.asarray((clip.paths[:, points] - size / 2) / np.sqrt(size.prod()))


def camera_moves(xy: np.ndarray, camera: np.ndarray) -> np.ndarray:
    return np.asarray(xy[:-1] @ camera[:, :2] + camera[:, 2:])


def analyse_motion(clip: Clip) -> ClipMotion:
    xy = positions(clip, slice(None))
    moves, seen = np.diff(xy, axis=0), clip.path_visible[1:] & clip.path_visible[:-1]
    # Later seeds survive de-duplication mostly on what moves, so the oldest visible points are the fairer sample.
    oldest = np.argsort(~seen, axis=1, kind="stable")[:, : int((clip.birth == clip.birth.min()).sum())]
    sample = np.arange(len(seen))[:, None], oldest[:, :: -(-oldest.shape[1] // _FIT_POINTS) | 1]
    camera = _fit_camera(xy[:-1][sample], moves[sample], seen[sample])
    return ClipMotion(camera, salience_after(clip, camera))


def salience_after(clip: Clip, camera: np.ndarray) -> np.ndarray:
    xy, seen = positions(clip, slice(None)), clip.path_visible[1:] & clip.path_visible[:-1]
    own = np.diff(xy, axis=0) - camera_moves(xy, camera)
    speed = (np.hypot(own[..., 0], own[..., 1]) * seen).sum(axis=0) / (seen.sum(axis=0) + 2)
    jitter = 1.5 * np.median(speed[clip.birth == clip.birth.min()])
    return np.asarray(np.maximum(speed - jitter, 0) + 1e-7, np.float32)


def _fit_camera(xy: np.ndarray, moves: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """An affine map for each step, reweighted from the median move so that the actor does not pull it."""
    inputs = np.concatenate([xy, np.ones_like(xy[..., :1])], axis=-1)
    camera = np.zeros((len(xy), 3, 2), np.float32)
    camera[:, 2] = np.stack([_median(moves[..., axis], seen) for axis in (0, 1)], axis=-1)
    for _ in range(4):
        left = moves - inputs @ camera
        error = np.hypot(left[..., 0], left[..., 1])
        weights = seen / (1 + (error / (_median(error, seen)[:, None] + _TRACKING_NOISE)) ** 2) ** 2
        weighted = (weights[..., None] * inputs).swapaxes(1, 2)
        camera += np.linalg.solve(weighted @ inputs + 1e-3 * np.eye(3, dtype=np.float32), weighted @ left)
    return camera


def _median(values: np.ndarray, seen: np.ndarray) -> np.ndarray:
    """Of each row's seen values; 0 where there are none."""
    counts = seen.sum(axis=1)
    middle = np.sort(np.where(seen, values, np.inf), axis=1)[np.arange(len(values)), counts // 2]
    return np.where(counts > 0, middle, 0)

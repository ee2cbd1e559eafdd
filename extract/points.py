"""Seeds points on a grid and drops duplicate tracks. Positions are fractions of the frame."""

import numpy as np

DUPLICATE_WITHIN_CELLS = 0.75


def seed_grid(grid: int) -> np.ndarray:
    """float32 [grid * grid, 2], the centre of each cell as (x, y), row by row."""
    centres = (np.arange(grid, dtype=np.float32) + 0.5) / grid
    return np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2)


def distinct_tracks(xy: np.ndarray, visible: np.ndarray, birth: np.ndarray, grid: int) -> np.ndarray:
    """Which tracks to keep, given xy [T, N, 2], visible [T, N] and birth [N].

    A track is a duplicate if an older one, visible at its birth, stays near it from then on.
    """
    radius = DUPLICATE_WITHIN_CELLS / grid
    keep = birth == 0
    for frame in range(1, int(birth.max()) + 1):
        new, old = np.flatnonzero(birth == frame), np.flatnonzero(keep & visible[frame])
        keep[new] = True
        dx, dy = (xy[frame, new, axis][:, None] - xy[frame, old, axis] for axis in (0, 1))
        near_new, near_old = np.nonzero(dx * dx + dy * dy < radius**2)
        new, old = new[near_new], old[near_old]
        furthest = np.linalg.norm(xy[frame:, new] - xy[frame:, old], axis=-1).max(axis=0, initial=0)
        keep[new[furthest < radius]] = False
    return keep

"""Two numbers for each clip that find doubtful tracks without reading them."""

from collections.abc import Mapping

import numpy as np

from tats.store.arrays import PATH_UNITS

STATISTICS = ("motion", "visibility")


def track_statistics(tracks: Mapping[str, np.ndarray]) -> dict[str, float]:
    """How far the ten busiest points travel beyond the median move, in frame sides; and the share of steps seen."""
    path, visible, birth = tracks["path"].astype(np.float32), tracks["path_visible"], tracks["birth"].astype(int)
    moves = np.diff(path, axis=1) / PATH_UNITS
    own = moves - np.median(moves[birth == birth.min()], axis=0)
    travel = (np.hypot(own[..., 0], own[..., 1]) * visible[:, 1:] * visible[:, :-1]).sum(axis=1)
    stride = (visible.shape[1] - 1) // (tracks["xy"].shape[1] - 1)
    born_steps = (visible.shape[1] - stride * birth).sum()
    return {"motion": float(np.sort(travel)[-10:].mean()), "visibility": float(visible.sum() / born_steps)}

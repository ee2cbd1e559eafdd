"""Whatever moves, in the place of DETR's boxes: for animals, robots and drawings that COCO does not know."""

import numpy as np
from scipy.ndimage import gaussian_filter, label

from tats.models.stillness import STILL_MOTION, flow_weights
from tats.store import Clip, Queries

_CELLS, _MOST_REGIONS, _LEAST_SHARE = 24, 6, 0.15


def moving_regions(clip: Clip, channels: int = 1) -> Queries:
    """At each sampled frame, a box around each separate region of flow. Its queries are zeros."""
    weights, xy = flow_weights(clip.flow), clip.flow[..., :2]
    keys, places = np.unique(clip.frame_indices, return_index=True)
    boxes, scores = (
        np.full((len(keys), _MOST_REGIONS, 4), 0.5, np.float32),
        np.zeros((len(keys), _MOST_REGIONS), np.float32),
    )
    for key, place in enumerate(places):
        nearness = np.exp(-(((np.arange(len(xy)) + 0.5) / clip.stride - place) ** 2) / 2)[:, None]
        near, points = (3 * weights * nearness / nearness.sum()).ravel(), xy.reshape(-1, 2)
        cells = tuple((points * _CELLS).astype(int).clip(0, _CELLS - 1).T)
        density = np.zeros((_CELLS, _CELLS))
        np.add.at(density, cells, near)
        density = gaussian_filter(density, 1.2)
        regions = label(density > 0.08 * density.max())[0][cells]
        masses = np.bincount(regions, near * (regions > 0))
        for number, region in enumerate(np.argsort(-masses)[:_MOST_REGIONS]):
            if masses[region] >= max(STILL_MOTION, _LEAST_SHARE * masses.max()):
                shares = near * (regions == region) / masses[region]
                centre = shares @ points
                boxes[key, number] = *centre, *(3.6 * np.sqrt(shares @ (points - centre) ** 2) + 0.03)
                scores[key, number] = 1
    codes, following = np.zeros((*scores.shape, channels), np.int8), np.full(scores.shape, -1)
    return Queries(
        clip.id, clip.size, keys, clip.seconds[places], codes, np.ones_like(scores), boxes, scores, following
    )

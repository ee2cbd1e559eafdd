"""Samples the dense flow where a frame is busiest. Tracks slide off fast, thin limbs; a single step's flow does not."""

import cv2
import numpy as np

SAMPLES = 192
_CELLS = 64
_CENTRES = (np.stack(np.meshgrid(np.arange(_CELLS), np.arange(_CELLS)), -1).reshape(-1, 2) + 0.5) / _CELLS


def busiest_flow(flow: np.ndarray, camera: np.ndarray, before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """[SAMPLES, 5]: x, y, the move in x and y less the camera's, and a weight. All in fractions of the frame.

    `flow` [H, W, 2] and the affine `camera` [2, 3] are in pixels of the grey frames `before` and `after`.
    """

    def coarse(image: np.ndarray) -> np.ndarray:
        return cv2.resize(image, (_CELLS, _CELLS), interpolation=cv2.INTER_AREA).reshape(_CELLS**2, -1)

    size = np.array(flow.shape[1::-1])
    own = (coarse(flow) - (_CENTRES * size) @ camera[:, :2].T - camera[:, 2]) / size
    speed = np.hypot(own[:, 0], own[:, 1])
    jitter = 2 * np.partition(speed, len(speed) * 4 // 5)[len(speed) * 4 // 5]
    # Flow spills over plain background around whatever moves; pixels that did not change are not the actor.
    weights = np.maximum(speed - jitter, 0) * np.minimum(coarse(cv2.absdiff(before, after))[:, 0] / 6, 1)
    chosen = np.sort(np.argpartition(-weights, SAMPLES)[:SAMPLES])
    return np.asarray(np.column_stack([_CENTRES, own, weights])[chosen] * (weights[chosen, None] > 0), np.float32)

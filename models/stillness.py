"""How much moves, and whether that is too little to be what some examples show. Imports no torch."""

import numpy as np

STILL_MOTION = 3.0
"""Of the weights of three steps together. The stillest clips of real actions have twice that."""
_NOISE_WEIGHT = 0.002


def flow_weights(flow: np.ndarray) -> np.ndarray:
    """[...] from samples of flow [..., 5], without a sensor's noise."""
    return np.asarray(np.sqrt((flow[..., 4] - _NOISE_WEIGHT).clip(0)))


def clip_motion(flow: np.ndarray) -> float:
    return 3 * float(flow_weights(flow).sum(axis=1).mean())


def least_motion(of_examples: np.ndarray) -> float:
    """Below this, a clip or a moment is still and the examples are not. Small actors have little motion at best."""
    return float(min(STILL_MOTION, 0.3 * of_examples.min())) if of_examples.min() > STILL_MOTION / 10 else 0.0

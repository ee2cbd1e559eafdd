"""Makes scores as confident as they are right. Imports no torch."""

import numpy as np

_SPREAD = 0.25
"""Of the logarithm of the scale, before any answer has been checked."""


def log_softmax(scores: np.ndarray) -> np.ndarray:
    shifted = scores - scores.max(axis=-1, keepdims=True)
    return np.asarray(shifted - np.log(np.exp(shifted).sum(axis=-1, keepdims=True)))


def fitted_scale(scores: np.ndarray, labels: np.ndarray, weights: np.ndarray, usual: float) -> float:
    """The likeliest factor for held-out `scores` [N, classes]. The `weights` sum to the independent trials."""
    steps = np.linspace(-1.5, 1.5, 31)
    fits = [weights @ log_softmax(usual * np.exp(step) * scores)[np.arange(len(labels)), labels] for step in steps]
    return float(usual * np.exp(steps[np.argmax(fits - (steps / _SPREAD) ** 2 / 2)]))

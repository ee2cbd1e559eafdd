"""Soft histograms of batched vectors."""

from math import log, pi

import torch

ELEVATIONS = 5
TINY = 1e-12


def length(vectors: torch.Tensor) -> torch.Tensor:
    return torch.hypot(vectors[..., 0], vectors[..., 1])


def bins(values: torch.Tensor, low: float, high: float, count: int) -> torch.Tensor:
    """Each value shared between its two nearest bins, so that a histogram never jumps."""
    place = ((values - low) * ((count - 1) / (high - low))).clamp(0, count - 1)
    return (1 - (place[..., None] - torch.arange(count, device=values.device)).abs()).relu()


def log_bins(values: torch.Tensor, low: float, high: float, count: int) -> torch.Tensor:
    return bins((values + TINY).log(), log(low), log(high), count)


def direction_bins(vectors: torch.Tensor) -> torch.Tensor:
    shares = bins(torch.atan2(vectors[..., 1], vectors[..., 0]), -pi, pi, 9)
    return torch.cat([shares[..., :1] + shares[..., 8:], shares[..., 1:8]], dim=-1)


def elevation_bins(vectors: torch.Tensor, count: int = ELEVATIONS) -> torch.Tensor:
    """Directions with left and right alike: most actions are the same in a mirror."""
    return bins(torch.atan2(vectors[..., 1], vectors[..., 0].abs()), -pi / 2, pi / 2, count)


def joint_counts(weights: torch.Tensor, *factors: torch.Tensor) -> torch.Tensor:
    """[B, all bins], from the weights [B, ...] and factors [B, ..., bins]."""
    joint = weights[..., None]
    for factor in factors[:-1]:
        joint = (joint[..., None] * factor[..., None, :]).flatten(-2)
    last = factors[-1].expand(*weights.shape, -1)
    return (joint.flatten(1, -2).transpose(1, 2) @ last.flatten(1, -2)).flatten(1)


def histogram(weights: torch.Tensor, *factors: torch.Tensor) -> torch.Tensor:
    """The joint counts as a unit vector, whose products are Hellinger affinities."""
    counts = joint_counts(weights, *factors) + TINY**2
    return (counts / counts.sum(dim=1, keepdim=True)).sqrt()

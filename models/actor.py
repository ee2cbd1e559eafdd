"""Learns from motion, with no labels, what actors look like to the backbone.

What moves in the training clips is mostly people. A linear probe fitted to that finds the actor in new
classes too, and whitening damps the directions in which all actors' tokens vary.

Shapes: B clips, T frames, N point slots, D channels.
"""

from collections.abc import Iterable

import torch
from torch import nn

PART_AXES = 48
_PROBE_RIDGE, _PROBE_SHARPNESS = 3.0, 4.0
# Directions whose variance is below this many times the mean are left nearly alone.
_STRONG_FLOOR, _MILD_FLOOR = 2.0, 8.0


class ActorModel(nn.Module):
    probe: torch.Tensor
    mean: torch.Tensor
    whiten: torch.Tensor
    soften: torch.Tensor
    parts: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("probe", torch.zeros(channels))
        self.register_buffer("mean", torch.zeros(channels))
        self.register_buffer("whiten", torch.eye(channels))
        self.register_buffer("soften", torch.eye(channels))
        self.register_buffer("parts", torch.eye(channels)[:, :PART_AXES].clone())

    def forward(self, patches: torch.Tensor, cells: torch.Tensor, live: torch.Tensor) -> torch.Tensor:
        """[B, T, N]: each live point's share of its frame's actor."""
        return (patches @ self.probe).gather(2, cells).masked_fill(~live, -1e4).softmax(dim=-1) * live

    def fit(self, frames: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
        """From frames' patch tokens [patches, D] and each patch's share of the motion [patches]."""
        channels = len(self.mean)
        # With a constant and the target as two more channels, these two matrices hold every moment needed.
        plain, moving = torch.zeros(2, channels + 2, channels + 2, dtype=torch.float64)
        for tokens, shares in frames:
            rows = torch.column_stack([tokens, (shares * len(shares)).sqrt(), torch.ones_like(shares)])
            plain += rows.T @ rows
            moving += (rows * shares[:, None]).T @ rows
        _, covariance = _moments(plain)
        ridge = _PROBE_RIDGE * torch.eye(channels)
        probe = _PROBE_SHARPNESS * torch.linalg.solve(covariance[:-1, :-1] + ridge, covariance[:-1, -1])

        mean, covariance = _moments(moving)
        variances, axes = torch.linalg.eigh(covariance[:-1, :-1])
        relative = variances.clamp_min(0) / variances.mean().clamp_min(1e-12)
        fitted = {
            "probe": probe,
            "mean": mean[:-1],
            "whiten": axes * (1 + relative / _STRONG_FLOOR) ** -0.5,
            "soften": axes * (1 + relative / _MILD_FLOOR) ** -0.5,
            "parts": (axes * (relative + 1e-3) ** -0.25)[:, -PART_AXES:],
        }
        self.load_state_dict({name: value.float() for name, value in fitted.items()})


def _moments(products: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    products = products / products[-1, -1].clamp_min(1e-12)
    mean = products[-1, :-1]
    return mean, products[:-1, :-1] - mean[:, None] * mean

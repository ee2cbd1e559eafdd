"""What training learns of how actors look to the backbone, in closed form.

What moves in the training clips is mostly people. A linear probe fitted to that finds the actor in new classes too.
Whitening damps the directions in which all actors' tokens vary, and those in which clips of one class differ.

Shapes: B clips, T frames, P patches, D channels.
"""

from collections.abc import Iterable

import torch
from torch import nn
from torch.nn import functional

_PROBE_RIDGE, _PROBE_SHARPNESS = 3.0, 4.0
# Directions whose variance is below this many times the mean are left nearly alone.
_STRONG_FLOOR, _MILD_FLOOR, _WITHIN_FLOOR = 2.0, 8.0, 10.0


class ActorModel(nn.Module):
    probe: torch.Tensor
    mean: torch.Tensor
    whiten: torch.Tensor
    soften: torch.Tensor
    usual_look: torch.Tensor
    steady: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        for name in ("probe", "mean", "usual_look"):
            self.register_buffer(name, torch.zeros(channels))
        for name in ("whiten", "soften", "steady"):
            self.register_buffer(name, torch.eye(channels))

    def forward(self, patches: torch.Tensor) -> torch.Tensor:
        """[B, T, P], the logarithm of each patch's share of the actor, but for a constant."""
        return patches @ self.probe

    def fit(self, frames: Iterable[tuple[torch.Tensor, torch.Tensor]]) -> None:
        """From frames' patch tokens [P, D] and each patch's share of the motion [P]."""
        channels = len(self.mean)
        # With a constant and the target as two more channels, these two matrices hold every moment needed.
        plain, moving = torch.zeros(2, channels + 2, channels + 2, dtype=torch.float64)
        for tokens, shares in frames:
            rows = torch.column_stack([tokens, (shares * len(shares)).sqrt(), torch.ones_like(shares)])
            plain += rows.T @ rows
            moving += (rows * shares[:, None]).T @ rows
        _, covariance = _moments(plain)
        ridge = _PROBE_RIDGE * torch.eye(channels)
        self.probe.copy_(_PROBE_SHARPNESS * torch.linalg.solve(covariance[:-1, :-1] + ridge, covariance[:-1, -1]))
        mean, covariance = _moments(moving)
        self.mean.copy_(mean[:-1])
        self.whiten.copy_(_damping(covariance[:-1, :-1], _STRONG_FLOOR))
        self.soften.copy_(_damping(covariance[:-1, :-1], _MILD_FLOOR))

    def fit_looks(self, looks: torch.Tensor, classes: torch.Tensor) -> None:
        """From a vector for each clip [B, D], and its class."""
        members = functional.one_hot(classes).to(looks.dtype)
        within = (looks - members @ (members.T @ looks / members.sum(dim=0).clamp_min(1)[:, None])).double()
        self.usual_look.copy_(looks.mean(dim=0))
        self.steady.copy_(_damping(within.T @ within / len(looks), _WITHIN_FLOOR))


def _moments(products: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    products = products / products[-1, -1].clamp_min(1e-12)
    mean = products[-1, :-1]
    return mean, products[:-1, :-1] - mean[:, None] * mean


def _damping(covariance: torch.Tensor, floor: float) -> torch.Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    return axes * (1 + variances.clamp_min(0) / variances.mean().clamp_min(1e-12) / floor) ** -0.5

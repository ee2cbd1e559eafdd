"""Describes each moment of a recording, from what has been seen up to it, so that live video is described alike.

What has moved says what the actor looks like. That finds the actor, and its outline, while it keeps still too.

Shapes: T moments, S steps, P patches, D channels, N samples of flow. Lengths are in frame sizes.
"""

from math import isqrt

import numpy as np
import torch
from torch.nn import functional

from tats.models.points.histograms import bins, direction_bins, elevation_bins, joint_counts, length, log_bins
from tats.models.stillness import STILL_MOTION, flow_weights
from tats.models.streams.stream import pooled, unit

_CLEAR_MOTION = 30
"""A moment with this much replaces half of what is remembered."""
_LIKE_ACTOR = 0.3


class MomentDescriber:
    def __init__(self) -> None:
        self._memory: dict[str, torch.Tensor] = {}

    def _running(self, name: str, new: torch.Tensor, kept: torch.Tensor, start: float = 0) -> torch.Tensor:
        """[T, ...]: at each moment, the share `kept` [T] of the value before, and what is `new`."""
        value, values = self._memory.get(name, torch.full_like(new[0], start)), []
        for added, share in zip(new, kept.tolist(), strict=True):
            values.append(value := added.add(value, alpha=share))
        self._memory[name] = value
        return torch.stack(values)

    @torch.inference_mode()
    def __call__(
        self, patches: torch.Tensor, cls: torch.Tensor, flow: torch.Tensor, cut: torch.Tensor
    ) -> dict[str, np.ndarray]:
        """float16 [T, width] by name, from tokens [T, P, D] and [T, D], flow [T, S, N, 5] and cuts [T]."""
        side, weights = isqrt(patches.shape[1]), torch.from_numpy(flow_weights(flow.numpy()))
        motion, tokens = weights.sum(dim=(1, 2)), patches - patches.mean(dim=1, keepdim=True)
        places = (torch.arange(side) + 0.5) / side
        near = [functional.softmax(-(((flow[..., axis, None] - places) * side) ** 2), dim=-1) for axis in (1, 0)]
        moving = joint_counts(weights, *near) / (motion[:, None] + _CLEAR_MOTION)  # [T, P]

        # Memories fade only as new motion comes, or at a cut.
        renewed, lasting = moving.sum(dim=1), 1 - 0.9 * cut.float()
        lately = self._running("lately", moving, (1 - renewed) * lasting, 1 / side**2)
        haunt = self._running("haunt", moving / 4, (1 - renewed / 4) * lasting, 1 / side**2)
        look = self._running("look", pooled(moving, tokens), (1 - renewed / 50) * lasting)
        likeness = (unit(tokens) @ unit(look)[..., None])[..., 0]
        actor = torch.sigmoid(15 * (likeness - _LIKE_ACTOR))
        described = {
            "scene": unit(cls),
            "mover": unit(pooled(lately, patches)),
            "actor": unit(pooled(actor * (haunt + 2e-3).sqrt(), tokens), 1),
            "outline": _outline(actor * (6 * likeness).softmax(dim=1), torch.cartesian_prod(places, places)),
            "area": log_bins(actor.mean(dim=1), 0.005, 0.3, 6),
            "effort": log_bins(motion, 1, 300, 6),
            **self._moves(flow[..., :2], flow[..., 2:4], weights),
            "motion": motion[:, None],
            "moved": self._running("moved", clear := (motion - STILL_MOTION).relu(), 1000 / (clear + 1000))[:, None],
        }
        return {name: values.half().numpy() for name, values in described.items()}

    def _moves(self, xy: torch.Tensor, velocity: torch.Tensor, weights: torch.Tensor) -> dict[str, torch.Tensor]:
        def recent(name: str, values: torch.Tensor) -> torch.Tensor:
            sums = (values * weights[..., None]).sum(dim=(1, 2))
            return self._running(name, sums, torch.full((len(sums),), 0.75))[:, None, None]

        shares = functional.normalize(weights, p=1, dim=2, eps=1e-9)
        offset, own = (values - pooled(shares, values)[:, :, None] for values in (xy, velocity))
        spread = (recent("spread", offset**2) / (recent("weight", torch.ones(1)) + 1e-9)).sqrt() + 0.005
        size, speed, course = length(spread), length(velocity), unit(velocity, 1e-6)
        height, limbs = bins((offset / spread)[..., 1], -1.3, 1.3, 4), length(own) / size
        facing = functional.pad(2.0 * (recent("heading", velocity[..., :1]) >= 0) - 1, (0, 1), value=1)
        spreading = bins((unit(own, 1e-6) * unit(offset, 1e-6)).sum(dim=-1), -1, 1, 3)
        leaving = bins((course * unit(xy - 0.5, 1e-6)).sum(dim=-1), -1, 1, 3)
        counts = {
            "sweep": joint_counts(weights, height, log_bins(speed / size, 0.3, 9, 4), elevation_bins(velocity, 9)),
            "gait": joint_counts(
                weights * limbs.sqrt(), height, log_bins(limbs, 0.3, 5, 3), direction_bins(own * facing)
            ),
            "swell": joint_counts(
                weights, log_bins(speed, 0.02, 1, 5), spreading, log_bins(length(own) / (speed + 1e-6), 0.2, 1.2, 3)
            ),
            "route": joint_counts(weights, log_bins(speed, 0.03, 1, 3), leaving, bins(length(xy - 0.5), 0.1, 0.6, 3)),
        }
        return {name: (values / (values.sum(dim=1, keepdim=True) + 3)).sqrt() for name, values in counts.items()}


def _outline(shares: torch.Tensor, places: torch.Tensor) -> torch.Tensor:
    """How long and how large a shape [T, P] is, and how far apart its parts are. Any turn of it gives the same."""
    shares = functional.normalize(shares, p=1, dim=1)
    offsets = places - (shares @ places)[:, None]
    short, long = torch.linalg.eigvalsh((offsets * shares[..., None]).mT @ offsets).clamp_min(1e-5).sqrt().T
    apart = bins(torch.cdist(places, places), 0, 0.7, 8)
    pairs = pooled(shares, (shares @ apart.flatten(1)).unflatten(1, (-1, 8))).sqrt()
    return torch.cat([2.5 * pairs, log_bins(long / short, 1, 3, 4), log_bins(long, 0.05, 0.3, 4)], dim=1)

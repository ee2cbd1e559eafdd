"""Describes how a clip's chosen points move, free of where the actor stands and how large it is.

Shapes: B clips, T frames, P patches, D channels, S steps between path positions, N point slots.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional

from tats.models.points.histograms import TINY, elevation_bins, length
from tats.models.points.tokens import Tensors

POINT_FEATURES = 15


@dataclass(frozen=True)
class MovingTats(Tensors):
    """Lengths are in frame sizes. Whatever is not `seen` is zero."""

    codes: torch.Tensor  # int8 [B, T, P, D], until they reach the device: a quarter of the bytes to move
    scale: torch.Tensor  # [B, T, P]
    cls: torch.Tensor  # [B, T, D]
    pooled: torch.Tensor  # [B, any], a unit vector from each further encoder
    focus: torch.Tensor  # [B, T, P], 1 where the actor may be
    cells: torch.Tensor  # int64 [B, T, N], the patch under each point
    live: torch.Tensor  # bool [B, T, N]; false before birth and in slots that hold no point
    visible: torch.Tensor  # bool [B, T, N]
    salience: torch.Tensor  # [B, N]
    xy: torch.Tensor  # [B, S, N, 2], where each step starts
    moves: torch.Tensor  # [B, S, N, 2], less the camera's
    seen: torch.Tensor  # bool [B, S, N], visible at both ends of the step
    step_seconds: torch.Tensor  # [B, S]
    flow_xy: torch.Tensor  # [B, S, samples, 2]
    flow: torch.Tensor  # [B, S, samples, 2], per second
    flow_weights: torch.Tensor  # [B, S, samples]


@dataclass(frozen=True)
class Motion:
    tracks: "Region"
    shares: torch.Tensor
    """[B, T, N]: each point's share of its frame's motion. Hidden points count only where no others move."""
    elevations: torch.Tensor
    """[B, T, N, ELEVATIONS]: how far each point moves down, sideways or up around each frame."""
    average: torch.Tensor
    """[T, S]: takes the mean of the steps around each frame."""


def _mean(values: torch.Tensor, weights: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    return (values * weights[..., None]).sum(dims, keepdim=True) / (weights[..., None].sum(dims, keepdim=True) + TINY)


@dataclass(frozen=True)
class Region:
    """Moving points in the terms of the region that they form. Lengths are in sizes of that region."""

    weights: torch.Tensor  # [B, S, N]
    size: torch.Tensor  # [B, 1, 1], in frame sizes
    place: torch.Tensor  # [B, S, N, 2], from the region's centre
    level: torch.Tensor  # [B, S, N, 2], the same in deviations along each axis
    velocity: torch.Tensor  # [B, S, N, 2], per second

    @classmethod
    def of(cls, xy: torch.Tensor, velocity: torch.Tensor, weights: torch.Tensor) -> "Region":
        offset = xy - _mean(xy, weights, (2,))
        spread = _mean(offset**2, weights, (1, 2)).sqrt() + 0.005
        size = length(spread)
        return cls(weights, size, offset / size[..., None], offset / spread, velocity / size[..., None])

    @property
    def body(self) -> torch.Tensor:
        """[B, S, 1, 2]: the velocity of the whole."""
        return _mean(self.velocity, self.weights, (2,))

    @property
    def facing(self) -> torch.Tensor:
        """Signs for x and y that mirror a clip so that the whole travels to the right."""
        rightwards = _mean(self.velocity, self.weights, (1, 2))[..., :1] >= 0
        return functional.pad(2.0 * rightwards - 1, (0, 1), value=1)

    @property
    def outward(self) -> torch.Tensor:
        """Velocity with x counted away from the centre."""
        return torch.stack([self.velocity[..., 0] * self.place[..., 0].sign(), self.velocity[..., 1]], dim=-1)


def describe_motion(batch: MovingTats) -> Motion:
    frames, steps, device = batch.live.shape[1], batch.moves.shape[1], batch.moves.device
    # Each frame takes the steps between its two neighbours.
    per_frame = steps // (frames - 1)
    distance = torch.arange(steps, device=device) + 0.5 - per_frame * torch.arange(frames, device=device)[:, None]
    near = (distance.abs() < per_frame).float()  # [T, S]
    average = near / near.sum(dim=1, keepdim=True)

    # A point counts while it moves: background that an actor sweeps up later has a fast track too.
    pace = functional.avg_pool1d(length(batch.moves).mT, 5, stride=1, padding=2, count_include_pad=False).mT
    active = (pace / (pace.mean(dim=1, keepdim=True) + TINY)).clamp(max=1) ** 2 + TINY
    shares = batch.salience[:, None] * (average @ active) * (batch.visible + 0.02 * batch.live)
    velocity = batch.moves / batch.step_seconds.clamp_min(1e-3)[..., None, None]
    tracks = Region.of(batch.xy, velocity, batch.salience.sqrt()[:, None] * active * batch.seen)
    moved = torch.einsum("ts,bsnc->btnc", near, batch.moves)
    return Motion(
        tracks=tracks,
        shares=shares / shares.sum(dim=2, keepdim=True).clamp_min(1e-30),
        elevations=elevation_bins(moved) * length(moved).sqrt()[..., None] * batch.live[..., None],
        average=average,
    )


def point_features(batch: MovingTats, motion: Motion) -> torch.Tensor:
    """[B, T, N, POINT_FEATURES]: each point's motion and place, alone and relative to the others'.

    Only the last three tell left from right.
    """
    tracks = motion.tracks
    velocity, place, own = tracks.velocity, tracks.place, tracks.velocity - tracks.body
    moving = [velocity[..., 0].abs(), tracks.outward[..., 0], velocity[..., 1], length(velocity)]
    relative = [own[..., 1], length(own), place[..., 0].abs(), place[..., 1], torch.ones_like(tracks.weights)]
    by_step = torch.stack([*moving, *relative, velocity[..., 0], own[..., 0], place[..., 0]], dim=-1)
    around = torch.einsum("ts,bsnc->btnc", motion.average, by_step * batch.seen[..., None]).float().asinh()
    straightness = length(batch.moves.sum(dim=1)) / (length(batch.moves).sum(dim=1) + TINY)
    share = batch.salience / (batch.salience.amax(dim=1, keepdim=True) + TINY)
    whole_track = torch.stack([share, straightness], dim=-1)[:, None].expand(-1, len(motion.average), -1, -1)
    return torch.cat([around[..., :-3], whole_track, batch.visible[..., None], around[..., -3:]], dim=-1)

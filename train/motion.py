"""Describes how a clip's chosen points move, free of where the actor stands and how large it is.

Shapes: B clips, T frames, S steps between path positions, N point slots.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional

from tats.train.histograms import TINY, bins, direction_bins, elevation_bins, histogram, length, log_bins
from tats.train.tokens import Tats

HISTOGRAM_BINS = {
    "turns": 98,
    "jolts": 96,
    "limbs": 192,
    "pace": 132,
    "shape": 24,
    "travel": 60,
    "heading": 24,
    "camera": 7,
    "gait": 96,
    "sweep": 176,
    "bounce": 81,
    "halves": 81,
}
POINT_FEATURES = 12


@dataclass(frozen=True)
class MovingTats(Tats):
    """Lengths are in frame sizes. Whatever is not `seen` is zero."""

    cls: torch.Tensor  # [B, T, D]
    visible: torch.Tensor  # bool [B, T, N]
    salience: torch.Tensor  # [B, N]
    xy: torch.Tensor  # [B, S, N, 2], where each step starts
    moves: torch.Tensor  # [B, S, N, 2], less the camera's
    seen: torch.Tensor  # bool [B, S, N], visible at both ends of the step
    step_seconds: torch.Tensor  # [B, S]
    camera: torch.Tensor  # [B, S, 3]: pan in x and y, and zoom
    flow_xy: torch.Tensor  # [B, S, samples, 2]
    flow: torch.Tensor  # [B, S, samples, 2], per second
    flow_weights: torch.Tensor  # [B, S, samples]


@dataclass(frozen=True)
class Motion:
    tracks: "_Region"
    shares: torch.Tensor
    """[B, T, N]: each point's share of its frame's motion. Hidden points count only where no others move."""
    elevations: torch.Tensor
    """[B, T, N, ELEVATIONS]: how far each point moves down, sideways or up around each frame."""
    points: torch.Tensor
    """[B, T, N, POINT_FEATURES]: each point's motion and place, alone and relative to the others'."""


def _mean(values: torch.Tensor, weights: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    return (values * weights[..., None]).sum(dims, keepdim=True) / (weights[..., None].sum(dims, keepdim=True) + TINY)


@dataclass(frozen=True)
class _Region:
    """Moving points in the terms of the region that they form. Lengths are in sizes of that region."""

    weights: torch.Tensor  # [B, S, N]
    size: torch.Tensor  # [B, 1, 1], in frame sizes
    place: torch.Tensor  # [B, S, N, 2], from the region's centre
    level: torch.Tensor  # [B, S, N, 2], the same in deviations along each axis
    velocity: torch.Tensor  # [B, S, N, 2], per second

    @classmethod
    def of(cls, xy: torch.Tensor, velocity: torch.Tensor, weights: torch.Tensor) -> "_Region":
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
    tracks = _Region.of(batch.xy, velocity, batch.salience.sqrt()[:, None] * active * batch.seen)
    moved = torch.einsum("ts,bsnc->btnc", near, batch.moves)
    return Motion(
        tracks=tracks,
        shares=shares / shares.sum(dim=2, keepdim=True).clamp_min(1e-30),
        elevations=elevation_bins(moved) * length(moved).sqrt()[..., None] * batch.live[..., None],
        points=_point_features(batch, tracks, average),
    )


def motion_histograms(batch: MovingTats, motion: Motion) -> dict[str, torch.Tensor]:
    """[B, bins] for each of HISTOGRAM_BINS. Only scoring needs them."""
    flow = _Region.of(batch.flow_xy, batch.flow, batch.flow_weights.sqrt())
    return _track_histograms(batch, motion.tracks) | _flow_histograms(flow) | {"camera": _camera_histogram(batch)}


def _journeys(batch: MovingTats) -> tuple[torch.Tensor, torch.Tensor]:
    """Each track's net move [B, N, 2] and the length that it walked [B, N]."""
    return batch.moves.sum(dim=1), length(batch.moves).sum(dim=1) + TINY


def _point_features(batch: MovingTats, tracks: _Region, average: torch.Tensor) -> torch.Tensor:
    velocity, place, own = tracks.velocity, tracks.place, tracks.velocity - tracks.body
    moving = [velocity[..., 0].abs(), tracks.outward[..., 0], velocity[..., 1], length(velocity)]
    relative = [own[..., 1], length(own), place[..., 0].abs(), place[..., 1], torch.ones_like(tracks.weights)]
    around = torch.einsum("ts,bsnc->btnc", average, torch.stack(moving + relative, dim=-1) * batch.seen[..., None])
    net, walked = _journeys(batch)
    share = batch.salience / (batch.salience.amax(dim=1, keepdim=True) + TINY)
    whole_track = torch.stack([share, length(net) / walked], dim=-1)[:, None].expand(-1, len(average), -1, -1)
    return torch.cat([around.asinh(), whole_track, batch.visible[..., None]], dim=-1)


def _track_histograms(batch: MovingTats, tracks: _Region) -> dict[str, torch.Tensor]:
    velocity, weights, place, level = tracks.velocity, tracks.weights, tracks.place, tracks.level[..., 1]
    speed, elevation, jolt = length(velocity), elevation_bins(velocity, 7), velocity.diff(dim=1) * tracks.facing
    by_speed, by_jolt = weights * speed.sqrt(), length(jolt).sqrt() * weights[:, 1:] * batch.seen[:, :-1]
    height, side = bins(level, -1.2, 1.2, 3), bins(tracks.level[..., 0].abs(), 0, 1.5, 2)
    net, walked = _journeys(batch)
    straightness, reach = bins(length(net) / walked, 0, 1, 3), log_bins(walked / tracks.size[:, 0], 0.2, 6, 4)
    when = bins(torch.linspace(0, 1, speed.shape[1], device=speed.device), 0, 1, 3)[:, None]
    return {
        "turns": histogram(by_jolt, bins(level[:, 1:], -1, 1, 2), elevation[:, :-1], elevation[:, 1:]),
        "jolts": histogram(
            by_jolt, bins(level[:, 1:], -1.3, 1.3, 4), log_bins(length(jolt), 0.3, 5, 3), direction_bins(jolt)
        ),
        "limbs": histogram(by_speed, side, height, log_bins(speed, 0.3, 9, 4), direction_bins(tracks.outward)),
        "pace": histogram(by_speed, height, log_bins(speed * tracks.size, 0.03, 1, 4), elevation_bins(velocity, 11)),
        "shape": histogram(weights, bins(place[..., 0].abs(), 0, 1.5, 4), bins(place[..., 1], -1.5, 1.5, 6)),
        "travel": histogram(weights.sum(dim=1), straightness, reach, elevation_bins(net)),
        # The only one that tells left from right, and early from late.
        "heading": histogram(by_speed, when, direction_bins(velocity)),
    }


def _flow_histograms(flow: _Region) -> dict[str, torch.Tensor]:
    velocity, weights, height = flow.velocity, flow.weights, bins(flow.level[..., 1], -1.3, 1.3, 4)
    own, course, busyness = (
        (velocity - flow.body) * flow.facing,
        elevation_bins(flow.body, 9),
        weights.sum(2, keepdim=True),
    )
    upper, lower = (_mean(velocity, weights * half.sum(dim=-1), (2,)) for half in height.chunk(2, dim=-1))
    return {
        "gait": histogram(weights * length(own).sqrt(), height, log_bins(length(own), 0.3, 5, 3), direction_bins(own)),
        "sweep": histogram(weights, height, log_bins(length(velocity), 0.3, 9, 4), elevation_bins(velocity, 11)),
        "bounce": histogram(busyness[:, 1:], course[:, 1:], course[:, :-1]),
        "halves": histogram(busyness, elevation_bins(upper, 9), elevation_bins(lower, 9)),
    }


def _camera_histogram(batch: MovingTats) -> torch.Tensor:
    pans = batch.camera / batch.step_seconds.clamp_min(1e-3)[..., None]
    # The first bin stands for a still camera, so that a slight shake counts for little.
    still = torch.full_like(pans[..., :1], 0.3)
    return histogram(batch.step_seconds, torch.cat([still, pans.relu(), (-pans).relu()], dim=-1) ** 2)

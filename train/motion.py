"""Describes how a clip's chosen points move, free of where the actor stands and how large it is.

Shapes: B clips, T frames, S steps between path positions, N point slots.
"""

from dataclasses import dataclass
from math import log, pi

import torch
from torch.nn import functional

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
ELEVATIONS = 5
POINT_FEATURES = 12
_TINY = 1e-12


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
    histograms: dict[str, torch.Tensor]
    """[B, bins] for each of HISTOGRAM_BINS."""
    shares: torch.Tensor
    """[B, T, N]: each point's share of its frame's motion. Hidden points count only where no others move."""
    elevations: torch.Tensor
    """[B, T, N, ELEVATIONS]: how far each point moves down, sideways or up around each frame."""
    points: torch.Tensor
    """[B, T, N, POINT_FEATURES]: each point's motion and place, alone and relative to the others'."""


def _length(vectors: torch.Tensor) -> torch.Tensor:
    return torch.hypot(vectors[..., 0], vectors[..., 1])


def _bins(values: torch.Tensor, low: float, high: float, count: int) -> torch.Tensor:
    """Each value shared between its two nearest bins, so that a histogram never jumps."""
    place = ((values - low) * ((count - 1) / (high - low))).clamp(0, count - 1)
    return (1 - (place[..., None] - torch.arange(count, device=values.device)).abs()).relu()


def _log_bins(values: torch.Tensor, low: float, high: float, count: int) -> torch.Tensor:
    return _bins((values + _TINY).log(), log(low), log(high), count)


def _directions(vectors: torch.Tensor) -> torch.Tensor:
    shares = _bins(torch.atan2(vectors[..., 1], vectors[..., 0]), -pi, pi, 9)
    return torch.cat([shares[..., :1] + shares[..., 8:], shares[..., 1:8]], dim=-1)


def _elevations(vectors: torch.Tensor, count: int = ELEVATIONS) -> torch.Tensor:
    """Directions with left and right alike: most actions are the same in a mirror."""
    return _bins(torch.atan2(vectors[..., 1], vectors[..., 0].abs()), -pi / 2, pi / 2, count)


def _histogram(weights: torch.Tensor, *factors: torch.Tensor) -> torch.Tensor:
    """The joint histogram of factors [B, ..., bins], as a unit vector whose products are Hellinger affinities."""
    joint = weights[..., None]
    for factor in factors[:-1]:
        joint = (joint[..., None] * factor[..., None, :]).flatten(-2)
    last = factors[-1].expand(*weights.shape, -1)
    counts = (joint.flatten(1, -2).transpose(1, 2) @ last.flatten(1, -2)).flatten(1) + _TINY**2
    return (counts / counts.sum(dim=1, keepdim=True)).sqrt()


def _mean(values: torch.Tensor, weights: torch.Tensor, dims: tuple[int, ...]) -> torch.Tensor:
    return (values * weights[..., None]).sum(dims, keepdim=True) / (weights[..., None].sum(dims, keepdim=True) + _TINY)


def _facing(velocity: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """Signs for x and y that mirror a clip so that the whole body travels to the right."""
    rightwards = _mean(velocity, weights, (1, 2))[..., :1] >= 0
    return functional.pad(2.0 * rightwards - 1, (0, 1), value=1)


def describe_motion(batch: MovingTats) -> Motion:
    frames, steps = batch.live.shape[1], batch.moves.shape[1]
    seconds = batch.step_seconds.clamp_min(1e-3)[..., None, None]
    # Each frame takes the steps between its two neighbours.
    per_frame, device = steps // (frames - 1), batch.moves.device
    distance = torch.arange(steps, device=device) + 0.5 - per_frame * torch.arange(frames, device=device)[:, None]
    near = (distance.abs() < per_frame).float()  # [T, S]

    # A point counts while it moves: background that an actor sweeps up later has a fast track too.
    pace = functional.avg_pool1d(_length(batch.moves).mT, 5, stride=1, padding=2, count_include_pad=False).mT
    active = (pace / (pace.mean(dim=1, keepdim=True) + _TINY)).clamp(max=1) ** 2 + _TINY
    weights = batch.salience.sqrt()[:, None] * active * batch.seen
    shares = (
        batch.salience[:, None] * (near @ active / near.sum(dim=1, keepdim=True)) * (batch.visible + 0.02 * batch.live)
    )
    offset = batch.xy - _mean(batch.xy, weights, (2,))
    spread = _mean(offset**2, weights, (1, 2)).sqrt() + 0.005
    size = _length(spread)[..., None]  # Of the moving region.
    velocity = batch.moves / seconds / size
    speed = _length(velocity)
    by_speed = weights * speed.sqrt()
    level = offset[..., 1] / spread[..., 1]
    height, elevation = _bins(level, -1.2, 1.2, 3), _elevations(velocity, 7)

    jolt = velocity.diff(dim=1) * _facing(velocity, weights)
    by_jolt = _length(jolt).sqrt() * weights[:, 1:] * batch.seen[:, :-1]
    outward = torch.stack([velocity[..., 0] * offset[..., 0].sign(), velocity[..., 1]], dim=-1)
    side = _bins(offset[..., 0].abs() / spread[..., 0], 0, 1.5, 2)
    place = offset / size
    net, walked = batch.moves.sum(dim=1), _length(batch.moves).sum(dim=1) + _TINY
    when = _bins(torch.linspace(0, 1, steps, device=speed.device), 0, 1, 3)[:, None]
    pans = batch.camera / seconds[..., 0]
    straightness = _length(net) / walked
    # The first bin stands for a still camera, so that a slight shake counts for little.
    camera = torch.cat([torch.full_like(pans[..., :1], 0.3), pans.relu(), (-pans).relu()], dim=-1) ** 2
    histograms = {
        "turns": _histogram(by_jolt, _bins(level[:, 1:], -1, 1, 2), elevation[:, :-1], elevation[:, 1:]),
        "jolts": _histogram(
            by_jolt, _bins(level[:, 1:], -1.3, 1.3, 4), _log_bins(_length(jolt), 0.3, 5, 3), _directions(jolt)
        ),
        "limbs": _histogram(by_speed, side, height, _log_bins(speed, 0.3, 9, 4), _directions(outward)),
        "pace": _histogram(by_speed, height, _log_bins(speed * size[..., 0], 0.03, 1, 4), _elevations(velocity, 11)),
        "shape": _histogram(weights, _bins(place[..., 0].abs(), 0, 1.5, 4), _bins(place[..., 1], -1.5, 1.5, 6)),
        "travel": _histogram(
            weights.sum(dim=1),
            _bins(straightness, 0, 1, 3),
            _log_bins(walked / size[:, 0, 0], 0.2, 6, 4),
            _elevations(net),
        ),
        "heading": _histogram(by_speed, when, _directions(velocity)),
        "camera": _histogram(batch.step_seconds, camera),
        **describe_flow(batch),
    }

    own = velocity - _mean(velocity, weights, (2,))
    each_step = (
        torch.stack(
            [
                velocity[..., 0].abs(),
                outward[..., 0],
                velocity[..., 1],
                speed,
                own[..., 1],
                _length(own),
                place[..., 0].abs(),
                place[..., 1],
                torch.ones_like(speed),
            ],
            dim=-1,
        )
        * batch.seen[..., None]
    )
    around = torch.einsum("ts,bsnc->btnc", near / near.sum(dim=1, keepdim=True), each_step)
    moved = torch.einsum("ts,bsnc->btnc", near, batch.moves)
    share = batch.salience / (batch.salience.amax(dim=1, keepdim=True) + _TINY)
    whole_track = torch.stack([share, straightness], dim=-1)[:, None].expand(-1, frames, -1, -1)
    return Motion(
        histograms=histograms,
        shares=shares / shares.sum(dim=2, keepdim=True).clamp_min(1e-30),
        elevations=_elevations(moved) * _length(moved).sqrt()[..., None] * batch.live[..., None],
        points=torch.cat([around.asinh(), whole_track, batch.visible[..., None]], dim=-1),
    )


def describe_flow(batch: MovingTats) -> dict[str, torch.Tensor]:
    weights = batch.flow_weights.sqrt()
    offset = batch.flow_xy - _mean(batch.flow_xy, weights, (2,))
    spread = _mean(offset**2, weights, (1, 2)).sqrt() + 0.005
    velocity, height = batch.flow / _length(spread)[..., None], _bins(offset[..., 1] / spread[..., 1], -1.3, 1.3, 4)
    body, busyness = _mean(velocity, weights, (2,)), weights.sum(dim=2, keepdim=True)
    own, course = (velocity - body) * _facing(velocity, weights), _elevations(body, 9)
    upper, lower = (_mean(velocity, weights * half.sum(dim=-1), (2,)) for half in height.chunk(2, dim=-1))
    return {
        "gait": _histogram(weights * _length(own).sqrt(), height, _log_bins(_length(own), 0.3, 5, 3), _directions(own)),
        "sweep": _histogram(weights, height, _log_bins(_length(velocity), 0.3, 9, 4), _elevations(velocity, 11)),
        "bounce": _histogram(busyness[:, 1:], course[:, 1:], course[:, :-1]),
        "halves": _histogram(busyness, _elevations(upper, 9), _elevations(lower, 9)),
    }

"""What a trained detector reads of the motion in a tube.

Hundreds of labelled tubes can weigh more and finer descriptions than a few examples can, so it takes the few-shot
model's histograms that see order, and adds others that are worth about a point of video-mAP on JHMDB.

Shapes: B tubes, T frames, S steps, N points.
"""

from collections.abc import Callable

import torch

from tats.models.points.histograms import bins, direction_bins, elevation_bins, histogram, length, log_bins
from tats.models.streams import STREAMS, Evidence, Stream, moves
from tats.models.streams.looks import centred
from tats.models.streams.stream import unit


def _course(frames: torch.Tensor) -> torch.Tensor:
    """The mean, slope and bend over time of [B, T, width]."""
    time = torch.linspace(-1, 1, frames.shape[1])
    return torch.stack([torch.ones_like(time), 1.5 * time, 2.1 * time**2 - 0.9]) @ unit(centred(frames))


def scene_course(seen: Evidence) -> torch.Tensor:
    return _course(seen.batch.cls)


def actor_course(seen: Evidence) -> torch.Tensor:
    return _course(seen.moving)


def directions(seen: Evidence) -> torch.Tensor:
    """The TATs, pooled by which way they move."""
    return seen.motion.elevations.flatten(1, 2).mT @ seen.tats.flatten(1, 2)


def _jolts(seen: Evidence) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
    """Changes of velocity [B, S - 1, N, 2], with their weights and heights."""
    tracks = seen.motion.tracks
    jolt = tracks.velocity.diff(dim=1) * tracks.facing
    return jolt, length(jolt).sqrt() * tracks.weights[:, 1:] * seen.batch.seen[:, :-1], tracks.level[:, 1:, :, 1]


def turns(seen: Evidence) -> torch.Tensor:
    (_, weights, height), elevation = _jolts(seen), elevation_bins(seen.motion.tracks.velocity, 7)
    return histogram(weights, bins(height, -1, 1, 2), elevation[:, :-1], elevation[:, 1:])


def jolts(seen: Evidence) -> torch.Tensor:
    jolt, weights, height = _jolts(seen)
    return histogram(weights, bins(height, -1.3, 1.3, 4), log_bins(length(jolt), 0.3, 5, 3), direction_bins(jolt))


def limbs(seen: Evidence) -> torch.Tensor:
    tracks = seen.motion.tracks
    side, height = bins(tracks.level[..., 0].abs(), 0, 1.5, 2), bins(tracks.level[..., 1], -1.2, 1.2, 3)
    speed = length(tracks.velocity)
    return histogram(
        tracks.weights * speed.sqrt(), side, height, log_bins(speed, 0.3, 9, 4), direction_bins(tracks.outward)
    )


def pace(seen: Evidence) -> torch.Tensor:
    tracks = seen.motion.tracks
    speed, height = length(tracks.velocity), bins(tracks.level[..., 1], -1.2, 1.2, 3)
    factors = height, log_bins(speed * tracks.size, 0.03, 1, 4), elevation_bins(tracks.velocity, 11)
    return histogram(tracks.weights * speed.sqrt(), *factors)


def shape(seen: Evidence) -> torch.Tensor:
    tracks = seen.motion.tracks
    return histogram(
        tracks.weights, bins(tracks.place[..., 0].abs(), 0, 1.5, 4), bins(tracks.place[..., 1], -1.5, 1.5, 6)
    )


def bounce(seen: Evidence) -> torch.Tensor:
    course = elevation_bins(seen.flow.body, 9)
    return histogram(seen.flow.weights.sum(dim=2, keepdim=True)[:, 1:], course[:, 1:], course[:, :-1])


_OWN = (
    scene_course,
    actor_course,
    directions,
    turns,
    jolts,
    limbs,
    pace,
    shape,
    moves.limbs_by_height,
    moves.flow_by_height,
    bounce,
)
IN_TUBE: dict[str, Callable[[Evidence], torch.Tensor]] = {
    stream.key: stream.describe
    for stream in (
        *(Stream(one.__name__, one) for one in _OWN),
        *(stream for stream in STREAMS if stream.name in ("rise", "timing")),
    )
}
"""In the order of a detector's weights."""

"""Streams made of motion alone: soft histograms, free of where the actor stands and how large it is.

Playing a clip backwards flips one axis of each histogram. The part that stays says what kind of motion it is, and
the part that changes sign says which way it runs. As separate streams, the mixer can mind one and not the other.

Shapes: B clips, S steps, N points or samples of flow.
"""

import torch

from tats.models.points.histograms import bins, direction_bins, elevation_bins, histogram, length, log_bins
from tats.models.streams.stream import FLOW_ELEVATIONS, Evidence, Stream, unit

_PHASES = 4
_LAGS = (1, 2, 4, 7, 11)
_MIRRORED, _UPSIDE_DOWN = [4, 3, 2, 1, 0, 7, 6, 5], [0, 7, 6, 5, 4, 3, 2, 1]
"""Where each of the 8 directions goes."""
_SLIGHT = 0.35
"""A difference below this stays short, so that a clip with no clear direction has no say."""


def _kept(counts: torch.Tensor, last_bins: int) -> torch.Tensor:
    counts = counts.unflatten(1, (-1, last_bins))
    return unit((counts + counts.flip(-1)).flatten(1))


def _turned(counts: torch.Tensor, last_bins: int) -> torch.Tensor:
    counts = counts.unflatten(1, (-1, last_bins))
    return unit((counts - counts.flip(-1))[..., : last_bins // 2].flatten(1), _SLIGHT / 2**0.5)


def _phases(seen: Evidence) -> torch.Tensor:
    """[S, 1, _PHASES]: how early each step is."""
    moves = seen.batch.moves
    return bins(torch.linspace(0, 1, moves.shape[1], device=moves.device), 0, 1, _PHASES)[:, None]


def flow_by_height(seen: Evidence) -> torch.Tensor:
    return seen.flow_by_height


def limbs_by_height(seen: Evidence) -> torch.Tensor:
    """Flow less the whole body's, mirrored so that the body travels to the right."""
    flow = seen.flow
    own, height = (flow.velocity - flow.body) * flow.facing, bins(flow.level[..., 1], -1.3, 1.3, 4)
    return histogram(flow.weights * length(own).sqrt(), height, log_bins(length(own), 0.3, 5, 3), direction_bins(own))


def sweep(seen: Evidence) -> torch.Tensor:
    """How fast and how steeply each height of the actor moves."""
    return _kept(seen.flow_by_height, FLOW_ELEVATIONS)


def rise(seen: Evidence) -> torch.Tensor:
    """Whether it does so upwards or downwards."""
    return _turned(seen.flow_by_height, FLOW_ELEVATIONS)


def gait(seen: Evidence) -> torch.Tensor:
    counts = limbs_by_height(seen).unflatten(1, (-1, 8))
    return unit((counts + counts[..., _UPSIDE_DOWN]).flatten(1))


def rhythm(seen: Evidence) -> torch.Tensor:
    """Whether a point keeps its course and its speed, over shorter and longer times. Any viewpoint sees the same."""
    tracks, parts = seen.motion.tracks, []
    speed, course = length(tracks.velocity), unit(tracks.velocity, 1e-6)
    weights = (tracks.weights * speed.sqrt()).sqrt()
    for lag in (min(lag, speed.shape[1] - 1) for lag in _LAGS):
        now, then = slice(lag, None), slice(speed.shape[1] - lag)
        kept = bins((course[:, now] * course[:, then]).sum(dim=-1), -1, 1, 3)
        gained = bins((speed[:, now] - speed[:, then]) / (speed[:, now] + speed[:, then] + 1e-6), -0.8, 0.8, 3)
        parts.append(histogram(weights[:, now] * weights[:, then], kept, gained))
    return _kept(torch.cat(parts, dim=1), 3)


def timing(seen: Evidence) -> torch.Tensor:
    """What comes first and what last: fast or slow, up or down."""
    tracks = seen.motion.tracks
    speed = length(tracks.velocity)
    factors = log_bins(speed * tracks.size, 0.03, 1, 3), _phases(seen), elevation_bins(tracks.velocity)
    return _turned(histogram(tracks.weights * speed.sqrt(), *factors), _PHASES * factors[2].shape[-1])


def heading(seen: Evidence) -> torch.Tensor:
    """Left or right, early and late. Every other stream of motion is the same in a mirror."""
    tracks = seen.motion.tracks
    counts = histogram(tracks.weights * length(tracks.velocity).sqrt(), _phases(seen), direction_bins(tracks.velocity))
    counts = counts.unflatten(1, (_PHASES, 8))
    return unit((counts - counts[..., _MIRRORED]).flatten(1), _SLIGHT)


STREAMS = tuple(Stream(one.__name__, one) for one in (sweep, gait, rhythm, rise, timing, heading))

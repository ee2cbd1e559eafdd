"""Describes what an actor does: the few-shot model's streams inside its tube, and more that only a box allows.

Shapes: T sampled frames, S path steps, P points, D channels. Speeds are in sizes of the box a second.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from math import pi

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tats.errors import TatsError
from tats.models.model import TokenShape
from tats.models.points.camera import camera_moves, positions
from tats.models.points.histograms import bins, direction_bins, histogram, length, log_bins
from tats.models.points.motion import MovingTats
from tats.models.points.moving_tokens import mean_unit
from tats.models.streams import Evidence
from tats.models.streams.actor import ActorModel
from tats.stad.detectors.tube_streams import IN_TUBE
from tats.stad.tubes.in_tube import InTube, box_places, patch_shares
from tats.store import Clip, FeatureSet

_AXES, _GESTURE_FEATURES, _GESTURE_STEPS = 64, 512, 6


@dataclass(frozen=True)
class _Points:
    """The tracks that pass through the box."""

    inside: torch.Tensor  # [S, P], 1 where a step is seen and starts in the box
    place: torch.Tensor  # [S, P, 2]
    velocity: torch.Tensor  # [S, P, 2], less the camera's
    own: torch.Tensor  # [S, P, 2], less the body's too
    cells: torch.Tensor  # [T, P]

    @classmethod
    def of(cls, tube: InTube) -> "_Points":
        clip, seconds = tube.clip, np.diff(tube.clip.path_seconds)
        place = box_places(clip.paths[:-1] / clip.size, tube.boxes[:-1])
        seen = clip.path_visible[1:] & clip.path_visible[:-1] & (seconds > 0)[:, None]
        inside = seen & (np.abs(place) < 1.2).all(axis=-1)
        kept = np.flatnonzero(inside.sum(axis=0) >= 2)
        xy, inside = positions(clip, kept), inside[:, kept]
        velocity = (np.diff(xy, axis=0) - camera_moves(xy, tube.motion.camera)) / seconds.clip(1e-3)[:, None, None]
        velocity *= inside[..., None] / _box_size(tube)
        body = velocity.sum(axis=1, keepdims=True) / inside.sum(axis=1).clip(1)[:, None, None]
        cells = clip.patch_cells(clip.tracks[:, kept])
        floats = (
            torch.tensor(array, dtype=torch.float32) for array in (inside, place[:, kept], velocity, velocity - body)
        )
        return cls(*(*floats, torch.from_numpy(cells)))


def _box_size(tube: InTube) -> float:
    return float(np.sqrt(tube.boxes[:, 2:].prod(axis=1)).mean()) + 1e-3


def _limb_histogram(weights: torch.Tensor, place: torch.Tensor, velocity: torch.Tensor, reach: float) -> torch.Tensor:
    outward = torch.stack([velocity[..., 0] * place[..., 0].sign(), velocity[..., 1]], dim=-1)
    where = bins(place[..., 1], -reach, reach, 4), bins(place[..., 0].abs(), 0, 1.15 * reach, 2)
    factors = *where, log_bins(length(velocity), 0.25, 5, 3), direction_bins(outward)
    return histogram(weights[None], *(factor[None] for factor in factors))


def _geometry(tube: InTube) -> torch.Tensor:
    """How the box travels and changes shape, mirrored to travel rightwards."""
    aspect = np.array(tube.clip.size) / np.sqrt(np.prod(tube.clip.size))
    centre, sides = ((tube.boxes[:, :2] - 0.5) * aspect)[:, None], tube.boxes[:, 2:] * aspect + 1e-3
    steps = (np.diff(centre, axis=0) - camera_moves(centre, tube.motion.camera))[:, 0] / _box_size(tube)
    travel = np.concatenate([np.zeros((1, 2)), steps.cumsum(axis=0)]) * (np.sign(steps[:, 0].sum()), 1)
    logs = np.log(sides)
    course = np.column_stack([travel, logs, travel[:, 1] - sides[:, 1] / 2 / _box_size(tube)])
    course = np.arcsinh(4 * (course - course.mean(axis=0)))[:: len(steps) // 7]
    usual = [*2 * logs.mean(axis=0), 4 * (logs[:, 0] - logs[:, 1]).mean(), *10 * logs.std(axis=0)]
    return torch.tensor([*course.ravel(), *usual], dtype=torch.float32)


def _pairs(first: torch.Tensor, second: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """[axes, axes], the weighted sum of outer products."""
    return (first * weights[..., None]).flatten(0, -2).T @ second.flatten(0, -2)


def _upper(square: torch.Tensor) -> torch.Tensor:
    """Rooted, so that a few large entries do not decide."""
    values = square[*torch.triu_indices(*square.shape)]
    return values.sign() * values.abs().sqrt()


class Describer(nn.Module):
    """Light enough to run on the CPU whatever the device."""

    waves: torch.Tensor

    def __init__(self, shape: TokenShape, encoders: Sequence[FeatureSet] = ()) -> None:
        super().__init__()
        self.encoders = encoders
        self.people = ActorModel(shape.channels)
        # Random Fourier features: their sum over short pieces of track is a histogram with no bins to choose.
        self.register_buffer(
            "waves", torch.cat([1.5 * torch.randn(8, _GESTURE_FEATURES), 2 * pi * torch.rand(1, _GESTURE_FEATURES)])
        )

    def fit(self, tubes: Iterable[InTube]) -> None:
        middle = ((torch.from_numpy(tube.clip.tokens).flatten(1, 2), patch_shares(tube)[0]) for tube in tubes)
        self.people.fit(
            (tokens[len(tokens) // 2], torch.from_numpy(shares[len(tokens) // 2])) for tokens, shares in middle
        )

    @torch.no_grad()
    def forward(self, tubes: Sequence[InTube]) -> list[torch.Tensor]:
        """Streams [actors, width] for the tubes of one window."""
        seen = Evidence(MovingTats.stack([tube.tats() for tube in tubes]))
        streams = [describe(seen) for describe in IN_TUBE.values()]
        tokens = (torch.from_numpy(tubes[0].clip.tokens).flatten(1, 2) - self.people.mean) @ self.people.whiten
        tokens = functional.normalize(tokens, dim=-1)
        streams += map(torch.stack, zip(*(self._in_box(tube, tokens) for tube in tubes), strict=True))
        units = [functional.normalize(stream.flatten(1), dim=1, eps=1e-3) for stream in streams]
        return [*units, torch.stack([_geometry(tube) for tube in tubes]), *self._pooled(tubes[0].clip, len(tubes))]

    def _pooled(self, clip: Clip, actors: int) -> list[torch.Tensor]:
        """Of the whole frame, which also shows what is around the box."""
        held = {one.features: one.vectors for one in clip.pooled.values()}
        if lacking := [one.origin["backbone"] for one in self.encoders if one.name not in held]:
            raise TatsError(f"{clip.id} has no vectors of {lacking[0]}. Extract it again with that --backbone too.")
        return [mean_unit(held[one.name]).expand(actors, -1) for one in self.encoders]

    def _in_box(self, tube: InTube, tokens: torch.Tensor) -> list[torch.Tensor]:
        points, flow = _Points.of(tube), torch.from_numpy(tube.clip.flow)
        shares, heights = (torch.from_numpy(array) for array in patch_shares(tube))
        bands = (bins(heights, -0.8, 0.8, 4) * shares[..., None]).mT @ tokens  # [T, 4, D], head to feet
        whole = bands.sum(dim=1)[:, -_AXES:]
        whole = whole - whole.mean(dim=0)

        along = tokens[..., -_AXES:].take_along_dim(points.cells[..., None], dim=1)  # The TATs, on the main axes.
        stride = tube.clip.stride
        near = (stride * torch.arange(len(tokens))[:, None] + torch.arange(-2, 2)).clamp(0, len(points.inside) - 1)
        held, speed = points.inside[near].mean(dim=1), length(points.velocity[near].mean(dim=1))
        change, lasting = along.diff(dim=0), held[1:] * held[:-1]
        turning = _pairs(change, along[1:] + along[:-1], lasting)
        flow_place = torch.from_numpy(box_places(tube.clip.flow[..., :2], tube.boxes[:-1]))
        return [
            functional.normalize(bands.mean(dim=0), dim=-1),
            bands.std(dim=0),
            _upper(whole.T @ whole),
            _upper(_pairs(change, change, lasting)),
            _upper(_pairs(along, along, held * speed.clamp(max=3))),
            (turning - turning.T)[
                *torch.triu_indices(len(turning), len(turning), 1)
            ],  # Tells an action from its reverse.
            _limb_histogram(points.inside * length(points.own).sqrt(), points.place, points.own, reach=0.8),
            _limb_histogram(flow[..., 4].sqrt(), flow_place, flow[..., 2:4] / _box_size(tube), reach=1.0),
            self._gestures(points, points.own),
            self._gestures(points, points.velocity),
            torch.from_numpy(tube.actor.queries.std(axis=0)),
        ]

    def _gestures(self, points: _Points, velocity: torch.Tensor) -> torch.Tensor:
        whole = points.inside.unfold(0, _GESTURE_STEPS, 2).amin(dim=-1) > 0
        pieces = velocity.unfold(0, _GESTURE_STEPS, 2)[whole].unflatten(2, (3, _GESTURE_STEPS // 3)).mean(dim=-1)
        place, facing = points.place[_GESTURE_STEPS // 2 :: 2][: len(whole)][whole], pieces[:, 0].sum(1, True).sign()
        pieces = torch.cat([pieces[:, 0] * facing, pieces[:, 1]], dim=1)
        size = pieces.norm(dim=1, keepdim=True)
        inputs = [pieces / (size + 0.3) ** 0.7, 0.5 * place[:, :1] * facing, 0.7 * place[:, 1:], torch.ones_like(size)]
        return (size[:, 0].clamp(max=2) + 0.05) @ (torch.cat(inputs, dim=1) @ self.waves).cos()

"""Corrects COCO's boxes to the annotators' habits, and steadies them with the frames around.

Shapes: R rows, one for each key frame of each actor; D channels.
"""

from collections.abc import Sequence

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tats.stad.detr.set_loss import overlaps
from tats.stad.tubes.actors import Actor
from tats.train.loop import Schedule, fit

_NEIGHBOURS = np.arange(-6, 7)
_MOVES, _OTHERS = 4 * len(_NEIGHBOURS), 13
_HIDDEN, _ROWS_PER_STEP = 96, 1024
# A few hundred videos are easily learnt by heart, mostly through their queries.
_QUERY_DROPOUT, _HIDDEN_DROPOUT, _WEIGHT_DECAY, _RATE = 0.6, 0.3, 1.0, 3e-3


def _corners(boxes: torch.Tensor) -> torch.Tensor:
    return torch.cat([boxes[:, :2] - boxes[:, 2:] / 2, boxes[:, :2] + boxes[:, 2:] / 2], dim=1)


def actor_rows(actor: Actor) -> torch.Tensor:
    """[F, ...]: the box, how its edges move, what else is known of it, and its query."""
    boxes, frames = torch.from_numpy(actor.boxes), np.arange(len(actor.boxes))
    corners, sides = _corners(boxes), boxes[:, 2:].clamp_min(1e-3)
    around = corners[(frames[:, None] + _NEIGHBOURS).clip(0, frames[-1])] - corners[:, None]
    to_border = torch.cat([corners[:, :2], 1 - corners[:, 2:]], dim=1).clamp_min(0)
    others = [
        (-30 * to_border).exp(),
        2 * boxes - 1,
        sides.log() + 1,
        2 * (2 * (sides / sides.median(dim=0).values).log()).tanh(),
        torch.from_numpy(actor.presence)[:, None],
    ]
    moves = (3 * around / sides.repeat(1, 2)[:, None]).tanh().flatten(1)
    return torch.cat([boxes, moves, *others, torch.from_numpy(actor.queries)], dim=1)


class Refiner(nn.Module):
    query_mean: torch.Tensor
    query_spread: torch.Tensor

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.register_buffer("query_mean", torch.zeros(channels))
        self.register_buffer("query_spread", torch.ones(()))
        self.look, self.place = nn.Linear(channels, _HIDDEN), nn.Linear(_MOVES + _OTHERS, _HIDDEN)
        self.correct, self.steady = nn.Linear(_HIDDEN, 4), nn.Linear(_MOVES, 4)
        for weight in (*self.correct.parameters(), *self.steady.parameters()):
            nn.init.zeros_(weight)

    def forward(self, rows: torch.Tensor, rng: np.random.Generator | None = None) -> torch.Tensor:
        """Boxes [R, 4]. With `rng`, dropout is on."""

        def dropped(values: torch.Tensor, share: float) -> torch.Tensor:
            if rng is None:
                return values
            return (
                values * torch.from_numpy(rng.random(values.shape, np.float32) >= share).to(rows.device) / (1 - share)
            )

        boxes, moves, others, queries = rows.split([4, _MOVES, _OTHERS, len(self.query_mean)], dim=1)
        looks = self.look(dropped((queries - self.query_mean) / self.query_spread, _QUERY_DROPOUT))
        hidden = dropped(functional.gelu(looks + self.place(torch.cat([2 * moves, others], dim=1))), _HIDDEN_DROPOUT)
        change = 0.2 * boxes[:, 2:].repeat(1, 2) * (self.correct(hidden) + self.steady(moves))
        low, high = (_corners(boxes) + change).clamp(0, 1).chunk(2, dim=1)
        return torch.cat([(low + high) / 2, (high - low).abs()], dim=1)

    def learn(self, rows: Sequence[torch.Tensor], targets: Sequence[torch.Tensor], schedule: Schedule) -> None:
        inputs, wanted = (torch.cat(list(parts)).to(self.query_mean.device) for parts in (rows, targets))
        queries = inputs[:, -len(self.query_mean) :]
        self.query_mean, self.query_spread = queries.mean(dim=0), queries.std(dim=0, correction=0).mean() + 1e-3

        def loss_of(rng: np.random.Generator) -> torch.Tensor:
            drawn = rng.integers(len(inputs), size=_ROWS_PER_STEP)
            return (1 - overlaps(self(inputs[drawn], rng), wanted[drawn])[1]).mean()

        optimiser = torch.optim.AdamW(self.parameters(), _RATE, weight_decay=_WEIGHT_DECAY)
        fit(self, optimiser, loss_of, schedule, most_gradient=1.0)

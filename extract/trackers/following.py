"""Carries points from frame to frame along the flow, checked against each point's look.

Shapes: B clips, N points, K candidate positions. A move is a point's own, beyond the camera's.
"""

from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np
import torch

from tats.extract.device import needed, upload
from tats.extract.trackers.canvas import PIXEL, cheapest, length, sample
from tats.extract.trackers.steps import CROWD, EVIDENCE, FIGURE, OWN, TOWARDS, UNEXPLAINED, Steps

# A look's cost is its mean difference from another, in grey levels.
_BLANK, _SAME_LOOK, _CHANGED_LOOK, _OTHER_LOOK = 4.0, 8.0, 10.0, 20.0
_AT_REST, _LIVELY_TRAVEL = 0.25 * PIXEL, 1.5 * PIXEL


@lru_cache(maxsize=8)
def _offsets(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """[2, 8, 1] a pixel away all around, and [2, 5, 1] where a look is taken."""
    angles = np.arange(8) * np.pi / 4
    ring = (PIXEL * np.stack([np.cos(angles), np.sin(angles)])[..., None]).astype(np.float32)
    return upload(ring, device), upload(np.concatenate([0 * ring[:, :1], 1.25 * ring[:, ::2]], axis=1), device)


def _look(frames: torch.Tensor, xy: torch.Tensor) -> torch.Tensor:
    """[B, 15, ...]: the colours at and around xy [B, 2, ...]."""
    return sample(frames, xy.flatten(2)[:, :, None] + _offsets(xy.device)[1]).view(len(xy), 15, *xy.shape[2:])


def _cost(look: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return (look - other).abs_().mean(dim=1, keepdim=True)


def _inside(xy: torch.Tensor) -> torch.Tensor:
    return xy.abs().amax(dim=1, keepdim=True) < 1


def _pick(values: torch.Tensor, best: torch.Tensor) -> torch.Tensor:
    """[B, C, N] from [B, C, K, N] and [B, 1, N]."""
    return values.gather(2, best[:, None].expand(-1, values.shape[1], -1, -1))[:, :, 0]


@dataclass(frozen=True)
class Points:
    """Each value is [B, channels, N]."""

    xy: torch.Tensor
    visible: torch.Tensor
    alive: torch.Tensor
    """False from a cut onwards."""
    blank: torch.Tensor
    """Whether it was seeded where there is nothing to follow."""
    first_look: torch.Tensor
    last_look: torch.Tensor
    """When it was last visible. Both looks change with the light."""
    usual_move: torch.Tensor
    travel: torch.Tensor
    """How far it has moved of late."""
    steps_at_rest: torch.Tensor

    @classmethod
    def seeded(cls, frames: torch.Tensor, xy: torch.Tensor) -> "Points":
        look, inside = _look(frames, xy), _inside(xy)
        around = sample(frames, xy[:, :, None] + 2 * _offsets(xy.device)[0])
        texture = (around - look[:, ::5, None]).abs_().mean(dim=(1, 2))[:, None]
        zero = torch.zeros_like(texture)
        return cls(xy, inside, torch.ones_like(inside), texture < _BLANK, look, look, torch.zeros_like(xy), zero, zero)

    def joined(self, other: "Points") -> "Points":
        return Points(*(torch.cat([getattr(self, f.name), getattr(other, f.name)], dim=2) for f in fields(self)))

    def advanced(self, frames: torch.Tensor, step: Steps) -> "Points":
        """Onto `frames` [B, 3, SIDE, SIDE]."""
        alive = self.alive & ~step.cut[:, None, None]
        active = alive & step.changed[:, None, None]
        gain, offset = step.light[:, :1, None], step.light[:, 1:, None]
        looks = [torch.addcmul(offset, gain, look) for look in (self.first_look, self.last_look)]
        home = torch.baddbmm(self.xy + step.camera[:, :, 2:], step.camera[:, :, :2], self.xy)
        field = sample(step.field, self.xy)

        # A point goes with the camera unless the picture shows otherwise. On blank background it never does.
        settled = self.steps_at_rest >= 2
        lively = (self.travel > _LIVELY_TRAVEL) | ((field[:, FIGURE] > 0.2) & ~settled)
        free = active & (lively | ~self.blank | (self.steps_at_rest == 0))
        move = field[:, OWN] * (free & (field[:, EVIDENCE] > 2 - lively.float()))
        move, look = self._best_move(frames, step, home, move, field[:, CROWD], looks, free, lively)

        from_first, from_last = (_cost(look, one) for one in looks)
        at_rest, was_inside = length(move) < _AT_REST, _inside(self.xy)
        fits = torch.where(at_rest, field[:, EVIDENCE] < 2, field[:, UNEXPLAINED] < 0.7)
        setting_off = settled & ~lively & ~at_rest
        followed = fits & ~setting_off & (from_last < torch.where(self.visible, _OTHER_LOOK, 2 * _SAME_LOOK))
        visible = (followed | (from_last < _SAME_LOOK)) & _inside(home + move)

        # Covered background waits, where flow would drag it along. A hidden or lost part goes with its actor.
        strayed = lively & (from_first > _CHANGED_LOOK)
        waiting = ~visible & ((settled & ~lively) | ~was_inside)
        move = torch.where((lively & ~visible) | (strayed & at_rest), field[:, CROWD], move)
        move = torch.where(waiting, self.usual_move * ~was_inside, move)
        xy = torch.addcmul(home + move, field[:, TOWARDS], strayed & (field[:, EVIDENCE] < 2), value=0.08)
        xy = _undrifted(frames, xy, looks[0], from_first, active & ~waiting & ~at_rest)

        seen = active & visible
        return Points(
            xy=torch.where(active, xy, self.xy),
            visible=torch.where(active, visible & _inside(xy), self.visible & alive),
            alive=alive,
            blank=self.blank,
            first_look=torch.lerp(self.first_look, looks[0], active.float()),
            last_look=torch.lerp(torch.lerp(self.last_look, looks[1], active.float()), look, seen.float()),
            usual_move=torch.lerp(self.usual_move, move, 0.5 * (active & ~waiting)),
            travel=torch.where(seen, 0.8 * self.travel + length(move), self.travel),
            steps_at_rest=torch.where(seen, (self.steps_at_rest + 1) * at_rest, self.steps_at_rest),
        )

    def _best_move(
        self,
        frames: torch.Tensor,
        step: Steps,
        home: torch.Tensor,
        move: torch.Tensor,
        crowd: torch.Tensor,
        looks: list[torch.Tensor],
        free: torch.Tensor,
        lively: torch.Tensor,
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Near an edge, flow blends two surfaces. Where a look changes, this tries other moves. Gives move and look."""
        look = _look(frames, home + move)
        doubtful = free & ((_cost(look, looks[0]) + _cost(look, looks[1]) > _CHANGED_LOOK) | ~self.visible)
        some = needed(doubtful.any(dim=0)[0])
        around = sample(step.field[:, : EVIDENCE.stop], self.xy[..., None, some] + 4 * _offsets(move.device)[0])
        own = torch.stack([move, self.usual_move, crowd * lively], dim=2)[..., some]
        moves = torch.cat([own, around[:, OWN] * (around[:, EVIDENCE] > 1)], dim=2)
        tried = _look(frames, home[..., None, some] + moves)
        costs = (_cost(tried, looks[0][..., None, some]) + _cost(tried, looks[1][..., None, some]))[:, 0] / 2
        # A visible point favours the flow, and a hidden one its usual move. A lively one seldom stops dead.
        hidden = ~self.visible[..., some]
        costs += 2 + 4 * (lively[..., some] & (length(moves)[:, 0] < _AT_REST))
        costs[:, :2] -= 2 * torch.cat([~hidden, hidden], dim=1)
        best = cheapest(costs) * doubtful[..., some]
        move[..., some], look[..., some] = _pick(moves, best), _pick(tried, best)
        return move, look


def _undrifted(
    frames: torch.Tensor, xy: torch.Tensor, first_look: torch.Tensor, cost: torch.Tensor, moving: torch.Tensor
) -> torch.Tensor:
    """Steps back towards the look at birth where that is clearly nearer."""
    drifted = moving & (cost > _SAME_LOOK)
    some = needed(drifted.any(dim=0)[0])
    nudged = xy[..., None, some] + 0.75 * _offsets(xy.device)[0]
    costs = _cost(_look(frames, nudged), first_look[..., None, some])[:, 0]
    better = drifted[..., some] & (costs.amin(dim=1, keepdim=True) < cost[..., some] - 3)
    xy[..., some] = torch.where(better, _pick(nudged, cheapest(costs)), xy[..., some])
    return xy

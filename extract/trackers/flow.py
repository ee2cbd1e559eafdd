"""Dense flow between pairs of grey frames: a search at coarse levels, then Lucas-Kanade steps at each finer one.

Shapes: P pairs, K candidates. Images are [P, 1, side, side] and flow [P, 2, side, side].
"""

import torch
from torch.nn import functional

from tats.extract.filters import blur, resample
from tats.extract.trackers.canvas import cheapest, lattice, sample

_COST_PER_PIXEL = 0.6
"""Grey levels by which a move must fit better, for each pixel of its length."""
_NEIGHBOUR_PIXELS = 3
_STIFFNESS = 6.0
"""A squared slope. Where the image's own is less, flow stays much as it was."""
_OUTLIER_LEVELS = 30.0


def warped(image: torch.Tensor, flow: torch.Tensor) -> torch.Tensor:
    """What `image` shows at the end of each pixel's move."""
    return sample(image, flow + lattice(flow.shape[-1], flow.device)[:2])


def _padded(image: torch.Tensor, margin: int) -> torch.Tensor:
    return functional.pad(image, (margin,) * 4, mode="replicate")


def searched(before: torch.Tensor, after: torch.Tensor, flow: torch.Tensor, reach: int, window: float) -> torch.Tensor:
    """Adds the whole-pixel move within `reach` that fits best around each pixel. A longer one must fit better."""
    side, span = before.shape[-1], 2 * reach + 1
    shifted = _padded(warped(after, flow), reach)[:, 0].unfold(1, side, 1).unfold(2, side, 1)
    misfit = torch.sub(shifted, before[:, None], out=before.new_empty(shifted.shape)).abs_().flatten(1, 2)
    moves = (lattice(span, flow.device)[:2] * (span / 2)).flatten(1)  # [2, K], in pixels
    costs = blur(misfit, window).add_(_COST_PER_PIXEL * moves.square().sum(dim=0).sqrt()[:, None, None])
    best = moves[:, cheapest(costs)[:, 0]].transpose(0, 1) * (2 / side)
    return best + warped(flow, best)


def propagated(before: torch.Tensor, after: torch.Tensor, flow: torch.Tensor, *others: torch.Tensor) -> torch.Tensor:
    """Lets each pixel take a neighbour's flow, or one of `others`, where that fits better. This sharpens edges."""
    side, reach = flow.shape[-1], _NEIGHBOUR_PIXELS
    around = _padded(flow, reach)
    corners = ((0, reach), (2 * reach, reach), (reach, 0), (reach, 2 * reach))
    flows = torch.stack([flow, *others, *(around[..., y : y + side, x : x + side] for y, x in corners)], dim=2)
    seen = sample(after, flows + lattice(side, flow.device)[:2, None])[:, 0]
    best = cheapest(blur(seen.sub_(before).abs_(), 1))
    return flows.gather(2, best[:, None].expand(-1, 2, -1, -1, -1))[:, :, 0]


def refined(before: torch.Tensor, after: torch.Tensor, flow: torch.Tensor, window: float, steps: int) -> torch.Tensor:
    """Lucas-Kanade steps. The images may be finer than `flow`. Where they are blank, it stays as it was."""
    side, cells, around = before.shape[-1], flow.shape[-1], _padded(before, 1)
    across, down = around[..., 1:-1, 2:] - around[..., 1:-1, :-2], around[..., 2:, 1:-1] - around[..., :-2, 1:-1]
    slope = torch.cat([across, down], dim=1).mul_(side / 4)
    stiffness = _STIFFNESS * (side / 2) ** 2
    squares = blur(slope * slope, window, cells).add_(stiffness)
    mixed = blur(slope[:, :1] * slope[:, 1:], window, cells)
    determinant = squares[:, :1] * squares[:, 1:] - mixed * mixed
    for _ in range(steps):
        fine = flow if side == cells else resample(flow, side)
        # Each window solves for one move of all its pixels, whatever flow each was warped by.
        wanted = (before - warped(after, fine)).clamp_(-_OUTLIER_LEVELS, _OUTLIER_LEVELS)
        wanted.addcmul_(slope[:, :1], fine[:, :1]).addcmul_(slope[:, 1:], fine[:, 1:])
        pull = blur(slope * wanted, window, cells).add_(flow, alpha=stiffness)
        flow = (squares.flip(1) * pull - mixed * pull.flip(1)) / determinant
    return flow

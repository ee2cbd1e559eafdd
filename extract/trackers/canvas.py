"""The square that the built-in tracker sees each frame as.

Positions and moves are in half sides: the frame spans -1 to 1, whatever the resolution of the image at hand.
"""

from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional

from tats.extract.device import upload

SIDE = 128
PIXEL = 2 / SIDE


@lru_cache(maxsize=64)
def lattice(side: int, device: torch.device) -> torch.Tensor:
    """[3, side, side]: the centre of each cell as (x, y, 1)."""
    centres = (np.arange(side, dtype=np.float32) + 0.5) * 2 / side - 1
    return upload(np.stack([*np.meshgrid(centres, centres), np.ones((side, side), np.float32)]), device)


def sample(images: torch.Tensor, xy: torch.Tensor) -> torch.Tensor:
    """Bilinear values [B, C, ...] of square images [B, C, side, side] at xy [B, 2, ...]."""
    edge = 1 - 1 / images.shape[-1]  # MPS lacks the padding mode that would do this.
    grid = xy.clamp(-edge, edge).flatten(2)[:, :, None].permute(0, 2, 3, 1)
    return functional.grid_sample(images, grid, align_corners=False).view(*images.shape[:2], *xy.shape[2:])


def length(vectors: torch.Tensor) -> torch.Tensor:
    """[B, 1, ...] from [B, 2, ...]."""
    squares = vectors * vectors
    return (squares[:, :1] + squares[:, 1:]).sqrt_()


def cheapest(costs: torch.Tensor) -> torch.Tensor:
    """int64 [B, 1, ...]: the first least of up to 128 costs [B, K, ...], none negative.

    The index rides in each float's last bits, because a CPU finds a minimum many times faster than its place.
    """
    numbers = torch.arange(costs.shape[1], dtype=torch.int32, device=costs.device)
    tagged = (costs.view(torch.int32) & -128).add_(numbers.view(-1, *[1] * (costs.ndim - 2)))
    return (tagged.amin(dim=1, keepdim=True) & 127).long()

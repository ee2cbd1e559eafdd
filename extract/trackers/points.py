"""Seeds points on a grid and drops duplicate tracks. Positions are fractions of the frame."""

import numpy as np
import torch

from tats.extract.device import upload

DUPLICATE_WITHIN_CELLS = 0.75


def seed_grid(grid: int) -> np.ndarray:
    """float32 [grid * grid, 2], the centre of each cell as (x, y), row by row."""
    centres = (np.arange(grid, dtype=np.float32) + 0.5) / grid
    return np.stack(np.meshgrid(centres, centres), axis=-1).reshape(-1, 2)


def distinct_tracks(xy: torch.Tensor, visible: torch.Tensor, grid: int) -> torch.Tensor:
    """Which tracks [B, N] to keep, of a grid seeded on each frame but the last: xy [B, T, 2, N], visible [B, T, N].

    A track is a duplicate if an older one, visible at its birth, stays near it from then on.
    """
    cells, radius = grid * grid, DUPLICATE_WITHIN_CELLS / grid
    corners = upload(np.array([[0, 1, 0, 1], [0, 0, 1, 1]])[..., None], xy.device)
    keep = torch.ones_like(visible[:, 0, :cells])
    for frame in range(1, xy.shape[1] - 1):
        old, new = xy[:, frame:, :, : frame * cells], xy[:, frame:, :, frame * cells : (frame + 1) * cells]
        # Only the four seeds around an older track can be that near it.
        around = ((old[:, 0, :, None] * grid - 0.5).floor().long() + corners).clamp(0, grid - 1)
        seeds = (around[:, 1] * grid + around[:, 0]).flatten(1)  # [B, 4 * older]
        apart = (
            new.gather(3, seeds[:, None, None].expand(*new.shape[:3], -1)).unflatten(3, (4, -1)) - old[:, :, :, None]
        )
        furthest = apart.square_().sum(dim=2).amax(dim=1)
        repeats = (furthest < radius**2) & (keep & visible[:, frame, : frame * cells])[:, None]
        counts = furthest.new_zeros(len(xy), cells).scatter_add_(1, seeds, repeats.flatten(1).to(furthest.dtype))
        keep = torch.cat([keep, counts == 0], dim=1)
    return keep

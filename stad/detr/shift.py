"""Temporal shift, and the query matching that makes it follow objects (Hori, Omi and Tamaki, 2024).

Shapes: B clips, T frames, N queries, D channels.
"""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch.nn import functional

CLIP_FRAMES = 8


def tiles(frames: int) -> np.ndarray:
    """[B, T]: consecutive clips that cover a video. The last reaches back, so that all are as long."""
    length = min(frames, CLIP_FRAMES)
    return np.arange(0, frames, length).clip(max=frames - length)[:, None] + np.arange(length)


def untiled(values: torch.Tensor, frames: int) -> torch.Tensor:
    """[frames, ...] from the values [B, T, ...] of `tiles(frames)`."""
    whole = values[:-1].flatten(0, 1)
    return torch.cat([whole, values[-1, len(whole) - frames :]])


def match_queries(queries: torch.Tensor) -> torch.Tensor:
    """int64 [T, N] from [T, N, D]: which query of the next frame continues each one. The last row is the identity."""
    units = functional.normalize(queries.detach().float().nan_to_num(), dim=-1)
    cosines = (units[:-1] @ units[1:].mT).cpu().numpy()
    rows = [linear_sum_assignment(pair, maximize=True)[1] for pair in cosines]
    return torch.from_numpy(np.stack([*rows, np.arange(queries.shape[1])])).to(queries.device)


def shift(features: torch.Tensor, fraction: float, following: torch.Tensor | None = None) -> torch.Tensor:
    """Moves `fraction` of the channels of [B, T, ..., D] one frame forward, and as many back. Zeros fill the ends.

    With `following` [B, T, N] from `match_queries`, they move between matched queries and not equal indices.
    """
    width = int(features.shape[-1] * fraction)
    forward, backward = features[:, :-1, ..., :width], features[:, 1:, ..., width : 2 * width]
    if following is not None:
        partner = following[:, :-1, :, None].expand_as(forward)
        forward, backward = torch.zeros_like(forward).scatter(2, partner, forward), backward.gather(2, partner)
    edge = torch.zeros_like(features[:, :1, ..., :width])
    moved = torch.cat([edge, forward], dim=1), torch.cat([backward, edge], dim=1)
    return torch.cat([*moved, features[..., 2 * width :]], dim=-1)

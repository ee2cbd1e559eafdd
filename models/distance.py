"""Compares clips as sets of frames.

Shapes: E episodes, Q queries, S support clips, W classes, T frames, D channels.
"""

import torch
from torch.nn import functional


def bi_mhm(query: torch.Tensor, support: torch.Tensor) -> torch.Tensor:
    """The bidirectional mean Hausdorff distance [E, Q, S] of unit frames [E, Q, T, D] and [E, S, T, D].

    Each frame's cosine distance to the nearest frame of the other clip, averaged, summed over both directions.
    """
    cosine = query.flatten(1, 2) @ support.flatten(1, 2).transpose(1, 2)
    if query.shape[2] == support.shape[2] == 1:
        return 2 - 2 * cosine
    cosine = cosine.unflatten(2, support.shape[1:3]).unflatten(1, query.shape[1:3])  # [E, Q, T, S, T]
    return 2 - cosine.amax(dim=4).mean(dim=2) - cosine.amax(dim=2).mean(dim=3)


def episode_logits(distances: torch.Tensor, support_class: torch.Tensor, frames: int) -> torch.Tensor:
    """[E, Q, W] from distances [E, Q, S], averaged over each class's shots.

    The official code sums over frames where the metric averages, and that sets the temperature.
    """
    members = functional.one_hot(support_class).to(distances.dtype)
    return -frames * distances @ (members / members.sum(dim=0))

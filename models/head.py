"""The head: scores classes from how alike the clips are.

Shapes: E episodes, Q queries, S support clips, W classes.
"""

import torch
from torch.nn import functional

from tats.models.mixer import Mixer, Support

_RIDGE = 0.15


def mixed(similarities: torch.Tensor, weights: torch.Tensor) -> torch.Tensor:
    """[E, A, B] from [E, A, B, 2 + streams] and [E, streams]."""
    return (similarities.flatten(1, 2) @ functional.pad(weights, (2, 0))[..., None]).view(similarities.shape[:3])


def mixed_scores(
    mixer: Mixer, support: Support, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor
) -> torch.Tensor:
    """Logits [E, Q, W].

    A query from one example's room would match it by the room, however varied the examples are. So it is judged as
    if they had all been filmed there.
    """
    apart, together = (
        ridge_scores(mixed(across, weights), mixed(among, weights), support_class)
        for weights in (mixer(support), mixer(support, one_place=True))
    )
    return mixer.scale(support, support_class)[:, None, None] * apart.lerp(together, mixer.familiar(across)[..., None])


def ridge_scores(across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
    """[E, Q, W] from similarities [E, Q, S] and [E, S, S], by kernel ridge regression on the support set.

    Unlike nearest neighbours it discounts whatever the support clips have in common. Classes count
    equally however many clips they have.
    """
    members = functional.one_hot(support_class).to(among.dtype)
    share = members @ (1 / members.sum(dim=0)) / members.shape[1]  # [S], summing to 1
    centre = among @ share
    offset = centre - (centre @ share)[:, None]
    across = across - (across @ share)[..., None] - offset[:, None]
    among = among - centre[..., None] - offset[:, None]
    spread = (among.diagonal(dim1=1, dim2=2) @ share).clamp_min(1e-6)[:, None, None]
    targets = (members - 1 / members.shape[1]).expand(len(among), -1, -1)
    solution = torch.linalg.solve(among + _RIDGE * spread * torch.diag(1 / (share * len(share))), targets)
    lengths = (solution * (among @ solution)).sum(dim=1, keepdim=True)
    return across @ solution / (lengths * spread).clamp_min(1e-12).sqrt()

"""The descriptions of a clip that the default model compares, and how much each counts.

Shapes: E episodes, Q queries, S support clips, W classes, M streams.
"""

from dataclasses import dataclass

import torch
from torch.nn import functional


@dataclass(frozen=True)
class Stream:
    name: str
    varied: float
    """Its weight when the support clips show different scenes."""
    shared: float
    """Its weight when they share one, where looks say who is acting and only motion says what."""
    learnt: bool = False
    """Absent from the training-free model."""


# Chosen on held-out JHMDB training classes (varied) and on generated clips (shared). The histograms keep a
# little weight among varied scenes, so that shots can still raise them where only motion tells classes apart.
STREAMS = (
    Stream("scene", 0.5, 0.02),
    Stream("scene_change", 2.0, 0.15),
    Stream("actor_change", 1.5, 0.7),
    Stream("track_change", 1.2, 0.6),
    Stream("trend", 0.17, 0.02),
    Stream("directions", 0.15, 0.45),
    Stream("rising", 0.33, 0.05),
    Stream("turns", 0.06, 0.55),
    Stream("jolts", 0.01, 0.25),
    Stream("limbs", 0.02, 0.2),
    Stream("pace", 0.02, 0.25),
    Stream("shape", 0.02, 0.2),
    Stream("travel", 0.01, 0.08),
    Stream("heading", 0.03, 0.1),
    Stream("camera", 0.12, 0.3),
    Stream("gait", 0.01, 1.0),
    Stream("sweep", 0.01, 0.5),
    Stream("bounce", 0.01, 0.8),
    Stream("halves", 0.01, 0.35),
    Stream("actor", 1.0, 0.25, learnt=True),
    Stream("parts", 0.5, 0.1, learnt=True),
    Stream("transformer", 0.05, 0.04, learnt=True),
)
# Mean cosine distance between the support clips' CLS tokens. Unrelated scenes give 0.7 or more.
_SHARED_SCENE, _VARIED_SCENES = 0.5, 0.72
_RIDGE = 0.5


def stream_weights(among: torch.Tensor, support_class: torch.Tensor, prior: torch.Tensor) -> torch.Tensor:
    """[E, M] from the support clips' similarities [E, S, S, M] and the (varied, shared) weights [2, M]."""
    same = support_class[:, None] == support_class
    distance = (1 - among).clamp_min(0)
    between = distance[:, ~same].mean(dim=1)
    variety = ((between[:, :1] - _SHARED_SCENE) / (_VARIED_SCENES - _SHARED_SCENE)).clamp(0, 1)
    prior = prior / prior.sum(dim=1, keepdim=True)
    weights = variety * prior[0] + (1 - variety) * prior[1]
    same.fill_diagonal_(False)
    if same.any():
        # With several shots, trust the streams in which classes lie further apart than their own clips do.
        within = distance[:, same].mean(dim=1)
        weights = weights * ((between + 1e-2) / (within + 1e-2)).clamp(max=4) ** 1.5
    return weights / weights.sum(dim=1, keepdim=True)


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

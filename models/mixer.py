"""Decides how much each stream counts, from what the support set shows.

A stream's log weight is linear in a few cues. The weights in mixer.json are fitted by
`make bench ARGS="mixer DATA"`, and training goes on from them.

Shapes: E episodes, Q queries, S support clips, W classes, M streams, C cues.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from math import log
from typing import Any

import torch
from torch import nn
from torch.nn import functional

from tats.checkpoints.encoders.family import Unrelated

CUES = ("always", "alike places", "one view", "reversed twins", "mirrored twins", "few classes")
_ALIKE_PLACES, _SAME_PLACE = 0.17, 0.8
"""From 0 for unrelated scenes to 1 for the very same."""
_MOST_EVIDENCE = 1.4
_UNFITTED = (1.5, *[0.0] * (len(CUES) - 1), 1.0)
"""For a stream that mixer.json lacks: a middling say, and more where the shots show that it tells classes apart."""


@cache
def shipped() -> Mapping[str, Any]:
    return dict(json.loads(files("tats.models").joinpath("mixer.json").read_bytes()))


@dataclass(frozen=True)
class Support:
    """All that the mixer reads of the support sets."""

    cues: torch.Tensor  # [E, C]
    evidence: torch.Tensor
    """[E, M], the logarithm of how much further apart classes are than clips of one class. 0 at one shot."""


class Mixer(nn.Module):
    """Similarities [..., 2 + M] begin with the scene's and the layout's, which only give cues."""

    def __init__(
        self, streams: Sequence[str], unrelated: Unrelated, further: Sequence[Unrelated] = (), known: Sequence[str] = ()
    ) -> None:
        """The `further` encoders' pooled vectors follow the streams. It has weights for all that are `known`."""
        super().__init__()
        self.streams, self.unrelated, self.known = list(streams), unrelated, list(known or streams)
        # Encoders differ in how far apart they put things. Several share the say that one would have.
        self._further = [-log((1 - one.pooled) * len(further)) for one in further]
        self._columns = [self.known.index(name) for name in (*streams, *["look"] * len(further))]
        self.weights = nn.Parameter(torch.zeros(len(CUES) + 1, len(self.known)))
        """A row for each cue, and one for how much the shots' evidence counts."""
        self.pooled = nn.Parameter(torch.zeros(()))
        """The log weight of further encoders, beside that of `look`: they too see the background."""
        self.sharpness = nn.Parameter(torch.zeros(len(CUES) + 1))
        """The logarithm of the scores' scale, by the cues and the shots."""
        self.names = nn.Parameter(torch.zeros(3))
        self.adopt(shipped())

    def adopt(self, fitted: Mapping[str, Any]) -> None:
        values = {name: torch.tensor(value) for name, value in fitted.items() if name != "streams"}
        rows = [fitted["streams"].get(name, _UNFITTED) for name in self.known]
        self.load_state_dict(values | {"weights": torch.tensor(rows).T})

    def fitted(self) -> dict[str, Any]:
        values = {name: value.double().round(decimals=3) for name, value in self.state_dict().items()}
        streams = dict(zip(self.known, values.pop("weights").T.tolist(), strict=True))
        return {"streams": streams} | {name: value.tolist() for name, value in values.items()}

    def read(self, among: torch.Tensor, support_class: torch.Tensor) -> Support:
        members = functional.one_hot(support_class).to(among.dtype)
        counts, way = members.sum(dim=0), members.shape[1]
        means = torch.einsum("sv,estm,tw->evwm", members / counts, among, members / counts)
        itself = (members / counts).T @ among.diagonal(dim1=1, dim2=2).mT  # [E, W, 2 + M]
        others = 1 - torch.eye(way, device=among.device)
        between = torch.einsum("vw,evwm->em", others / others.sum().clamp_min(1), means)
        spread = (itself.mean(dim=1) - between).clamp_min(0)[:, 2:]

        # Over all pairs of different clips of one class.
        within = (counts**2 / (counts * (counts - 1)).sum().clamp_min(1)) @ (itself - means.diagonal(0, 1, 2).mT)
        apart = ((1.02 * spread + 1e-4) / (within[:, 2:].clamp_min(0) + 0.02 * spread + 1e-4)).log()
        evidence = apart.clamp(max=_MOST_EVIDENCE) * (1 - way / len(support_class))

        def twins(opposed: str, alike: str, power: int) -> torch.Tensor:
            if not {opposed, alike} <= set(self.streams):
                return torch.zeros_like(between[:, 0])
            first, second = (means[..., 2 + self.streams.index(name)] for name in (opposed, alike))
            return 4 * ((-first).relu() * second.relu() ** power * others).amax(dim=(1, 2))

        cues = [
            torch.ones_like(between[:, 0]),
            2 * torch.sigmoid(12 * (self._above(between[:, 0], self.unrelated.scene) - _ALIKE_PLACES)) - 1,
            1.4 * self._above(between[:, 1], self.unrelated.layout).clamp_min(0),
            twins("trend", "look", 1),
            twins("heading", "sweep", 8),
            torch.full_like(between[:, 0], max(0, 4 / max(way, 2) - 0.8)),
        ]
        return Support(torch.stack(cues, dim=1).detach(), evidence.detach())

    @staticmethod
    def _above(cosine: torch.Tensor, unrelated: float) -> torch.Tensor:
        return (cosine - unrelated) / (1 - unrelated)

    def familiar(self, across: torch.Tensor) -> torch.Tensor:
        """[E, Q], near 1 where a query was filmed in the very place of a support clip."""
        return torch.sigmoid(20 * (self._above(across[..., 0].amax(dim=2), self.unrelated.scene) - _SAME_PLACE))

    def forward(self, support: Support, *, one_place: bool = False) -> torch.Tensor:
        """[E, M]. With `one_place`, as if the support clips had all been filmed alike."""
        cues = support.cues
        if one_place:
            cues = torch.cat([cues[:, :1], torch.ones_like(cues[:, :1]), cues[:, 2:]], dim=1)
        weights = self.weights[:, self._columns]
        offsets = functional.pad(self.pooled + weights.new_tensor(self._further), (len(self.streams), 0))
        return (cues @ weights[:-1] + offsets + weights[-1] * support.evidence).softmax(dim=-1)

    def scale(self, support: Support, support_class: torch.Tensor) -> torch.Tensor:
        """[E]: what makes the softmax of the head's scores as confident as it is right."""
        shots = len(support_class) / (support_class.max() + 1)
        return (support.cues @ self.sharpness[:-1] + self.sharpness[-1] * (1 - 1 / shots)).exp()

"""Gives the weights of a run in format 1 their places in today's default model."""

from collections.abc import Mapping

import torch
from torch import nn
from torch.nn import functional

from tats.models.default import DefaultModel

_USUAL_WEIGHT = 0.05
"""What format 1 gave the transformer unless validation chose otherwise."""


def is_format_1(weights: Mapping[str, torch.Tensor]) -> bool:
    return "prior" in weights


def upgraded(weights: Mapping[str, torch.Tensor], model: nn.Module) -> dict[str, torch.Tensor]:
    """What was learnt stays, and so does validation's verdict on the transformer. The mixer is the shipped one."""
    if not (is_format_1(weights) and isinstance(model, DefaultModel)):
        return dict(weights)
    new = {name: value.clone() for name, value in model.state_dict().items()}
    for name, value in weights.items():
        if name not in ("prior", "actor.parts"):
            new[name if name.startswith("actor.") else f"transformer.{name}"] = value
    inputs = new["transformer.move.0.weight"]
    wider = model.state_dict()["transformer.move.0.weight"].shape[1] - inputs.shape[1]
    new["transformer.move.0.weight"] = functional.pad(inputs, (0, wider))
    trust = weights["prior"][0, -1] / _USUAL_WEIGHT
    new["mixer.weights"][0, model.mixer.known.index("transformer")] += trust.clamp_min(1e-6).log()
    return new

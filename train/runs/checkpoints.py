"""Weights and training state, as checksummed safetensors."""

import json
import zlib
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
import torch
from torch import nn

from tats.errors import TatsError
from tats.runtime.durable import write_durably
from tats.train.runs.upgrade import is_format_1, upgraded

MODEL, STATE = "model.safetensors", "state.safetensors"


def save_tensors(file: Path, tensors: Mapping[str, torch.Tensor], facts: Mapping[str, Any]) -> None:
    # Copies, since safetensors refuses tied weights.
    on_cpu = {name: tensor.detach().to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
    write_durably(file, safetensors.torch.save(on_cpu, {"facts": json.dumps(facts), "crc32": _checksum(on_cpu)}))


def load_tensors(
    file: Path, command: str = "tats train", *, facts_only: bool = False
) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(file, "pt") as opened:
            tensors = {name: opened.get_tensor(name).clone() for name in opened.offset_keys() if not facts_only}
            metadata = opened.metadata()
        if not facts_only and metadata["crc32"] != _checksum(tensors):
            raise ValueError("wrong checksum")
        return tensors, json.loads(metadata["facts"])
    except FileNotFoundError as error:
        raise TatsError(f"{file} does not exist yet. Run `{command}` again to finish the run.") from error
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise TatsError(f"{file} is damaged. Restore it from a copy, or train into a new --run.") from error


def training_state(model: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in state.items()}
    return tensors


def restore_state(file: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
    """Loads what `training_state` gave, and returns the facts saved with it."""
    tensors, facts = load_tensors(file)
    weights, moments = {}, defaultdict[int, dict[str, torch.Tensor]](dict)
    for key, tensor in tensors.items():
        owner, *place = key.split("/")
        if owner == "model":
            weights[place[0]] = tensor
        else:
            moments[int(place[0])][place[1]] = tensor
    model.load_state_dict(upgraded(weights, model))
    if not is_format_1(weights):  # Its moments are of other parameters, and build up again in a few steps.
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(moments)})
    return facts


def _checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].flatten().view(torch.uint8).numpy().tobytes(), value)
    return f"{value:08x}"

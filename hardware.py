"""Which device, precision and cores to use. Importing this does not import torch."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING

from tats.errors import TatsError

if TYPE_CHECKING:
    import torch


def core_count() -> int:
    """Cores this process may use, which under SLURM is fewer than the node has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def pick_device(name: str = "auto") -> torch.device:
    import torch

    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    if name == "auto":
        return torch.device(present[0])
    kind, _, number = name.partition(":")
    if kind not in present or (number and not (number.isdigit() and int(number) < counts[kind])):
        raise TatsError(f"--device is {name!r}, which this machine lacks; use auto or {', '.join(present)}.")
    return torch.device(name)


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest float that the device multiplies natively. Emulated bfloat16 is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else torch.float32


def describe_arithmetic(device: torch.device, dtype: torch.dtype) -> str:
    return f"{device.type} {str(dtype).removeprefix('torch.')}"


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    import torch

    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)

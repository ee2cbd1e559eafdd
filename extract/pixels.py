"""What goes into a network and what comes out: normalised pixels and int8 vectors."""

from functools import lru_cache

import numpy as np
import torch

from tats.extract.device import upload

Rgb = tuple[float, ...]
IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


@lru_cache(maxsize=16)
def _levels(mean: Rgb, std: Rgb, device: torch.device) -> torch.Tensor:
    return upload(255 * np.array([mean, std], np.float32), device)


def normalised(frames: torch.Tensor, mean: Rgb = IMAGENET_MEAN, std: Rgb = IMAGENET_STD) -> torch.Tensor:
    """float32 from uint8 RGB [..., 3]."""
    levels = _levels(mean, std, frames.device)
    return (frames - levels[0]).div_(levels[1])


def quantised(vectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """int8 codes [..., D] and the scale [...] that restores them."""
    scale = vectors.abs().amax(dim=-1).clamp_min(1e-12) / 127
    return (vectors / scale[..., None]).round_().to(torch.int8), scale

"""Resizing and blurring as matrix products, which are fast on every device."""

from functools import lru_cache

import numpy as np
import torch
from torch.nn import functional

from tats.extract.device import upload
from tats.extract.video.planes import Size


def _cubic(distance: np.ndarray) -> np.ndarray:
    near, far = (1.5 * distance - 2.5) * distance**2 + 1, ((2.5 - 0.5 * distance) * distance - 4) * distance + 2
    return np.where(distance < 1, near, far * (distance < 2))


KERNELS = {
    "bilinear": lambda distance: (1 - distance).clip(0),
    "bicubic": _cubic,
    "gaussian": lambda distance: np.exp(-(distance**2) / 2) * (distance < 3),
}


@lru_cache(maxsize=4096)
def weights(source: int, target: int, kernel: str, width: float, device: torch.device) -> torch.Tensor:
    """[target, source]: each output pixel as a mean of input pixels. `width` is in the larger of the two pixels."""
    centres = (np.arange(target)[:, None] + 0.5) * source / target
    matrix = KERNELS[kernel](np.abs(np.arange(source) + 0.5 - centres) / (width * max(1, source / target)))
    return upload((matrix / matrix.sum(axis=1, keepdims=True)).astype(np.float32), device)


def resample(images: torch.Tensor, side: int, kernel: str = "bilinear", width: float = 1) -> torch.Tensor:
    """float32 [..., side, side] from [..., H, W], antialiased."""
    down, across = (weights(length, side, kernel, width, images.device) for length in images.shape[-2:])
    return down @ (images @ across.T)


def blur(images: torch.Tensor, sigma: float, side: int | None = None) -> torch.Tensor:
    """Of square images, brought to `side` if that is given. `sigma` is in output pixels."""
    return resample(images, side or images.shape[-1], "gaussian", sigma)


def resized_bytes(images: torch.Tensor, size: Size, kernel: str) -> torch.Tensor:
    """uint8 [n, 3, height, width] as Pillow makes it: across, rounded, then down, rounded."""
    width, height = size
    if images.shape[2:] == (height, width):
        return images
    if images.is_cpu:  # Only there does torch have Pillow's own arithmetic.
        return functional.interpolate(images, (height, width), mode=kernel, antialias=True)

    def rounded(values: torch.Tensor) -> torch.Tensor:
        return values.add_(0.5).floor_().clamp_(0, 255)

    narrow = rounded(images.contiguous().float() @ weights(images.shape[3], width, kernel, 1, images.device).T)
    return rounded(weights(images.shape[2], height, kernel, 1, images.device) @ narrow).to(torch.uint8)

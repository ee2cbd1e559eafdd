"""From decoded planes to upright RGB, on the device.

An encoder's tokens move with a single grey level in a dark video, so `exact_rgb` rounds as FFmpeg and Pillow do.
"""

from functools import lru_cache

import numpy as np
import torch

from tats.extract.device import upload
from tats.extract.filters import resample, resized_bytes
from tats.extract.video.planes import Layout, Size, Turn, Yuv

_FIXED_POINT = 8192


def _planes(pixels: torch.Tensor, layout: Layout) -> tuple[torch.Tensor, torch.Tensor]:
    """Luma [n, 1, H, W] and chroma [n, 2, H / 2, W / 2]."""
    (height, width), small, _ = layout.plane_shapes
    luma, chroma = pixels.tensor_split([height * width], dim=1)
    return luma.unflatten(1, (1, height, width)), chroma.unflatten(1, (2, *small))


def _packed(pixels: torch.Tensor, layout: Layout) -> torch.Tensor:
    return pixels.unflatten(1, (*layout.size[::-1], 3)).permute(0, 3, 1, 2)


@lru_cache(maxsize=64)
def _coefficients(yuv: Yuv, device: torch.device) -> tuple[int, float, torch.Tensor]:
    """Black's level, luma's gain, and [2, 3, 1, 1]: what U and V add to red, green and blue."""
    black, luma, chroma = (0, 1.0, 1.0) if yuv.full_range else (16, 255 / 219, 255 / 224)
    green = 1 - yuv.red - yuv.blue
    from_u, from_v = np.array([0, -yuv.blue / green, 1]), np.array([1, -yuv.red / green, 0])
    terms = 2 * chroma * np.stack([(1 - yuv.blue) * from_u, (1 - yuv.red) * from_v])[..., None, None]
    fixed = (np.round(terms * _FIXED_POINT) / _FIXED_POINT).astype(np.float32)
    return black, round(luma * _FIXED_POINT) / _FIXED_POINT, upload(fixed, device)


def _upright(images: torch.Tensor, turn: Turn) -> torch.Tensor:
    images = images.mT if turn.transposed else images
    axes = [axis for axis, reverse in ((-2, turn.rows_reversed), (-1, turn.columns_reversed)) if reverse]
    return images.flip(axes) if axes else images


def exact_rgb(pixels: torch.Tensor, layout: Layout, size: Size, kernel: str = "bilinear") -> torch.Tensor:
    """uint8 [n, height, width, 3]."""
    if layout.yuv:
        black, gain, terms = _coefficients(layout.yuv, pixels.device)
        luma, chroma = _planes(pixels, layout)
        chroma = chroma.float().sub_(128)
        tint = (chroma[:, :1] * terms[0]).floor_().add_((chroma[:, 1:] * terms[1]).floor_()).to(torch.int16)
        tint = torch.stack([tint, tint], dim=-1).flatten(3)[..., None, : luma.shape[3]]
        bright = luma.float().sub_(black).mul_(gain).floor_().to(torch.int16).unflatten(2, (-1, 2))
        rgb = (bright + tint).clamp_(0, 255).to(torch.uint8).flatten(2, 3)
    else:
        rgb = _packed(pixels, layout)
    return resized_bytes(_upright(rgb, layout.turn), size, kernel).permute(0, 2, 3, 1).contiguous()


def small_rgb(pixels: torch.Tensor, layout: Layout, side: int) -> torch.Tensor:
    """float32 [n, 3, side, side], unrounded. Shrinking the planes first leaves few pixels to convert."""
    if not layout.yuv:
        return _upright(resample(_packed(pixels, layout).contiguous().float(), side), layout.turn)
    black, gain, terms = _coefficients(layout.yuv, pixels.device)
    luma, chroma = (resample(plane.float(), side) for plane in _planes(pixels, layout))
    chroma -= 128
    rgb = torch.addcmul(luma.sub_(black).mul_(gain), chroma[:, :1], terms[0]).addcmul_(chroma[:, 1:], terms[1])
    return _upright(rgb, layout.turn)

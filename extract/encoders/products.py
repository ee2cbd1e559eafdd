"""A linear layer in the narrowest arithmetic that pays on the device."""

from collections.abc import Callable

import torch
from torch.nn import functional

from tats.runtime.hardware import fast_dtype, multiplies_int8

Linear = Callable[[torch.Tensor], torch.Tensor]
_WEIGHT_STEPS = 63
"""Seven bits: without VNNI, a CPU adds pairs of products in 16, and eight would overflow that."""


def product_dtype(device: torch.device, precision: str) -> torch.dtype:
    if precision == "float32":
        return torch.float32
    narrow = fast_dtype(device)
    return torch.int8 if device.type == "cpu" and narrow == torch.float32 and multiplies_int8() else narrow


def linear_layer(kernel: torch.Tensor, bias: torch.Tensor, dtype: torch.dtype) -> Linear:
    """Takes [tokens, inputs] in any float type."""
    if dtype == torch.int8:
        return _Int8Linear(kernel, bias)
    kernel, bias = kernel.to(dtype), bias.to(dtype)
    return lambda tokens: functional.linear(tokens.to(dtype), kernel, bias)


class _Int8Linear:
    """Each token and each output has a scale of its own, so nothing needs calibrating."""

    def __init__(self, kernel: torch.Tensor, bias: torch.Tensor) -> None:
        self._bias, self._scales = bias, kernel.abs().amax(dim=1).clamp_min(1e-12) / _WEIGHT_STEPS
        self._zeros = torch.zeros(len(kernel), dtype=torch.int64)
        steps = (kernel / self._scales[:, None]).round()
        self._kernel = torch.ops.onednn.qlinear_prepack(steps.to(torch.int8), None)
        self._offset = -128 * steps.sum(dim=1) * self._scales  # Tokens are unsigned, with zero at 128.

    def __call__(self, tokens: torch.Tensor) -> torch.Tensor:
        scale = torch.maximum(tokens.amax(dim=1, keepdim=True), -tokens.amin(dim=1, keepdim=True)).clamp_min_(1e-12)
        scale /= 127
        codes = (tokens * scale.reciprocal()).add_(128.5).to(torch.uint8)
        products = torch.ops.onednn.qlinear_pointwise(
            codes, 1.0, 0, self._kernel, self._scales, self._zeros, self._offset, 1.0, 0, torch.float32, "none", [], ""
        )
        return torch.addcmul(self._bias, products, scale, out=products)

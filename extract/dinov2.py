"""DINOv2 (Oquab et al., 2023) for inference, straight from a checkpoint in transformers' format.

Importing transformers takes longer than labelling a clip. This also joins the three attention projections,
multiplies the layer scales into the weights, and resizes the position embedding once.

Shapes: B frames, L tokens, D channels.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

import torch
from torch.nn import functional

from tats.attention import attend
from tats.extract.checkpoint import Weights, below
from tats.extract.pixels import normalised


class _Block:
    def __init__(self, weights: Weights, heads: int, epsilon: float, dtype: torch.dtype) -> None:
        def linear(*names: str, scale: str | None = None) -> tuple[torch.Tensor, torch.Tensor]:
            kernel = torch.cat([weights[f"{name}.weight"] for name in names])
            biased = f"{names[0]}.bias" in weights
            bias = torch.cat([weights[f"{name}.bias"] for name in names]) if biased else kernel.new_zeros(len(kernel))
            if scale:
                kernel, bias = kernel * weights[scale][:, None], bias * weights[scale]
            return kernel.to(dtype), bias.to(dtype)

        self._heads, self._epsilon, self._dtype = heads, epsilon, dtype
        self._gated = "mlp.weights_in.weight" in weights
        self._norms = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in ("norm1", "norm2")]
        self._qkv = linear(*(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self._mix = linear("attention.output.dense", scale="layer_scale1.lambda1")
        self._widen = linear("mlp.weights_in" if self._gated else "mlp.fc1")
        self._narrow = linear("mlp.weights_out" if self._gated else "mlp.fc2", scale="layer_scale2.lambda1")

    def _normed(self, tokens: torch.Tensor, number: int) -> torch.Tensor:
        return functional.layer_norm(tokens, tokens.shape[-1:], *self._norms[number], self._epsilon).to(self._dtype)

    def update(self, tokens: torch.Tensor) -> None:
        """In place, on float32 [B, L, D]: only the matrix products are reduced."""
        qkv = functional.linear(self._normed(tokens, 0), *self._qkv).unflatten(-1, (3, self._heads, -1))
        mixed = attend(*qkv.permute(2, 0, 3, 1, 4))
        tokens += functional.linear(mixed.transpose(1, 2).flatten(2), *self._mix)
        hidden = functional.linear(self._normed(tokens, 1), *self._widen)
        if self._gated:
            gate, value = hidden.chunk(2, dim=-1)
            hidden = functional.silu(gate) * value
        else:
            hidden = functional.gelu(hidden)
        tokens += functional.linear(hidden, *self._narrow)


class Dinov2:
    def __init__(self, weights: Weights, config: Mapping[str, Any], dtype: torch.dtype) -> None:
        """Raises KeyError for a missing weight."""
        weights = below(weights, f"{config['model_type']}.") or weights  # A classifier's checkpoint has this prefix.
        self._epsilon = config.get("layer_norm_eps", 1e-6)
        self._blocks = [
            _Block(below(weights, f"encoder.layer.{number}."), config["num_attention_heads"], self._epsilon, dtype)
            for number in range(config["num_hidden_layers"])
        ]
        kernel = weights["embeddings.patch_embeddings.projection.weight"]
        self._patch_pixels = kernel.shape[-1]
        self._patch = kernel.permute(0, 2, 3, 1).flatten(1), weights["embeddings.patch_embeddings.projection.bias"]
        places = weights["embeddings.position_embeddings"][0]
        self._has_registers = config["model_type"] == "dinov2_with_registers"
        registers = [weights["embeddings.register_tokens"][0]] if self._has_registers else []
        self._leading = torch.cat([weights["embeddings.cls_token"][0] + places[:1], *registers])
        self._grid = places[1:].T.unflatten(1, (round(len(places[1:]) ** 0.5), -1))[None]
        self._norm = weights["layernorm.weight"], weights["layernorm.bias"]
        self._places = cache(self._resized_places)

    def _resized_places(self, side: int) -> torch.Tensor:
        # On the CPU, since not every device has this filter.
        grid = functional.interpolate(self._grid.cpu(), (side, side), mode="bicubic", antialias=self._has_registers)
        return grid[0].flatten(1).T.contiguous().to(self._grid.device)

    def __call__(self, frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Patch tokens [B, rows, cols, D] and CLS tokens [B, D] from square uint8 RGB [B, side, side, 3]."""
        side = frames.shape[1] // self._patch_pixels
        pixels = normalised(frames).view(len(frames), side, self._patch_pixels, side, -1).transpose(2, 3)
        # A reduced patch embedding would double the error.
        patches = functional.linear(pixels.flatten(3).flatten(1, 2), *self._patch) + self._places(side)
        tokens = torch.cat([self._leading.expand(len(frames), -1, -1), patches], dim=1)
        for block in self._blocks:
            block.update(tokens)
        tokens = functional.layer_norm(tokens, tokens.shape[-1:], *self._norm, self._epsilon)
        return tokens[:, len(self._leading) :].unflatten(1, (side, side)), tokens[:, 0]

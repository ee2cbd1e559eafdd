"""DINOv2 (Oquab et al., 2023) for inference, straight from a checkpoint in transformers' format.

Importing transformers takes longer than labelling a clip. This also joins the three attention projections,
multiplies the layer scales into the weights, and can leave out the patches that did not change.

Shapes: B frames, L tokens, D channels.
"""

from collections.abc import Callable
from functools import cache, partial

import torch
from torch.nn import functional

from tats.checkpoints.folder import ModelFolder, Weights, below
from tats.errors import TatsError
from tats.extract.device import upload
from tats.extract.encoders.changes import Remembered, frame_groups, padded
from tats.extract.encoders.products import Linear, linear_layer, product_dtype
from tats.extract.pixels import normalised
from tats.runtime.attention import attend
from tats.runtime.hardware import describe_arithmetic

Outputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class _Block:
    def __init__(self, weights: Weights, heads: int, epsilon: float, dtype: torch.dtype) -> None:
        def linear(*names: str, scale: str | None = None) -> Linear:
            kernel = torch.cat([weights[f"{name}.weight"] for name in names])
            biased = f"{names[0]}.bias" in weights
            bias = torch.cat([weights[f"{name}.bias"] for name in names]) if biased else kernel.new_zeros(len(kernel))
            if scale:
                kernel, bias = kernel * weights[scale][:, None], bias * weights[scale]
            return linear_layer(kernel, bias, dtype)

        self._heads, self._epsilon = heads, epsilon
        self._gated = "mlp.weights_in.weight" in weights
        self._norms = [(weights[f"{name}.weight"], weights[f"{name}.bias"]) for name in ("norm1", "norm2")]
        self._qkv = linear(*(f"attention.attention.{name}" for name in ("query", "key", "value")))
        self._mix = linear("attention.output.dense", scale="layer_scale1.lambda1")
        self._widen = linear("mlp.weights_in" if self._gated else "mlp.fc1")
        self._narrow = linear("mlp.weights_out" if self._gated else "mlp.fc2", scale="layer_scale2.lambda1")

    def _normed(self, tokens: torch.Tensor, number: int) -> torch.Tensor:
        return functional.layer_norm(tokens, tokens.shape[-1:], *self._norms[number], self._epsilon)

    def update(self, tokens: torch.Tensor, attention: Callable[[torch.Tensor], torch.Tensor]) -> None:
        """In place, on float32 [tokens, D]: only the matrix products are reduced.

        `attention` takes [tokens, 3, heads, width] to [tokens, D].
        """
        tokens += self._mix(attention(self._qkv(self._normed(tokens, 0)).unflatten(-1, (3, self._heads, -1))))
        hidden = self._widen(self._normed(tokens, 1))
        if self._gated:
            gate, value = hidden.chunk(2, dim=-1)
            hidden = functional.silu(gate) * value
        else:
            hidden = functional.gelu(hidden)
        tokens += self._narrow(hidden)


class Dinov2:
    def __init__(self, checkpoint: ModelFolder, device: torch.device, precision: str) -> None:
        self.approximates = precision == "auto" and device.type == "cpu"
        dtype = product_dtype(device, precision)
        self.arithmetic = describe_arithmetic(device, dtype)
        config, on_host = checkpoint.config, checkpoint.load_weights()
        on_host = below(on_host, f"{config['model_type']}.") or on_host  # A classifier's checkpoint has this prefix.
        weights = {key: value.to(device) for key, value in on_host.items()}
        self._epsilon = config.get("layer_norm_eps", 1e-6)
        self._has_registers = config["model_type"] == "dinov2_with_registers"
        try:
            self._blocks = [
                _Block(below(weights, f"encoder.layer.{number}."), config["num_attention_heads"], self._epsilon, dtype)
                for number in range(config["num_hidden_layers"])
            ]
            kernel = weights["embeddings.patch_embeddings.projection.weight"]
            self._patch = kernel.permute(0, 2, 3, 1).flatten(1), weights["embeddings.patch_embeddings.projection.bias"]
            places = weights["embeddings.position_embeddings"][0]
            registers = [weights["embeddings.register_tokens"][0]] if self._has_registers else []
            self._leading = torch.cat([weights["embeddings.cls_token"][0] + places[:1], *registers])
            self._norm = weights["layernorm.weight"], weights["layernorm.bias"]
        except KeyError as error:
            raise TatsError(
                f"The backbone in {checkpoint.folder} lacks the weights {error}. Fetch it again."
            ) from error
        self._patch_pixels = kernel.shape[-1]
        # On the CPU, since not every device has the filter that resizes it.
        stored = on_host["embeddings.position_embeddings"][0, 1:]
        self._grid = stored.T.unflatten(1, (round(len(stored) ** 0.5), -1))[None]
        self._places = cache(self._resized_places)

    def _resized_places(self, side: int) -> torch.Tensor:
        grid = functional.interpolate(self._grid, (side, side), mode="bicubic", antialias=self._has_registers)
        return upload(grid[0].flatten(1).T.contiguous().numpy(), self._leading.device)

    def _patches(self, frames: torch.Tensor) -> torch.Tensor:
        """uint8 [B, patches, pixels, 3] from [B, side, side, 3]."""
        side = frames.shape[1] // self._patch_pixels
        squares = frames.reshape(len(frames), side, self._patch_pixels, side, -1).transpose(2, 3)
        return squares.reshape(len(frames), side * side, -1, 3)

    def _embedded(self, patches: torch.Tensor) -> torch.Tensor:
        # A reduced patch embedding would double the error.
        return functional.linear(normalised(patches).flatten(-2), *self._patch)

    def _normed(self, tokens: torch.Tensor) -> torch.Tensor:
        return functional.layer_norm(tokens, tokens.shape[-1:], *self._norm, self._epsilon)

    def _outputs(self, tokens: torch.Tensor, side: int) -> Outputs:
        return tokens[:, len(self._leading) :].unflatten(1, (side, side)), tokens[:, 0], tokens[:, 0].clone()

    def __call__(self, pixels: torch.Tensor) -> Outputs:
        side = pixels.shape[2] // self._patch_pixels
        patches = self._embedded(self._patches(pixels[:, 0])) + self._places(side)
        tokens = torch.cat([self._leading.expand(len(pixels), -1, -1), patches], dim=1)

        def within_frames(qkv: torch.Tensor) -> torch.Tensor:
            mixed = attend(*qkv.unflatten(0, tokens.shape[:2]).permute(2, 0, 3, 1, 4))
            return mixed.transpose(1, 2).reshape(len(qkv), -1)

        for block in self._blocks:
            block.update(tokens.flatten(0, 1), within_frames)
        return self._outputs(self._normed(tokens), side)

    def changes_only(self, frames: torch.Tensor, past: Remembered | None = None) -> Outputs:
        """For uint8 RGB [B, side, side, 3] of one recording, in order. An unchanged patch keeps its last token.

        The others attend to it as it was then. This asks which patches those are, so it is for a CPU.
        """
        side, leading, patches = frames.shape[1] // self._patch_pixels, len(self._leading), self._patches(frames)
        past = past or Remembered()
        changed = past.changed_patches(frames, side)
        fresh = torch.cat([changed.any(dim=1, keepdim=True).expand(-1, leading), changed], dim=1)  # [B, L]
        places = fresh.nonzero()[:, 1]
        tokens = torch.cat([self._leading, self._places(side)])[places]
        tokens[places >= leading] += self._embedded(patches[changed])
        for rows, sizes in frame_groups(fresh.sum(dim=1).tolist()):
            group = padded(tokens[rows])
            for number, block in enumerate(self._blocks):
                block.update(group, partial(past.keys[number].attend, places=places[rows], sizes=sizes))
            tokens[rows] = group[: sum(sizes)]
        latest = (fresh.flatten().cumsum(0).view_as(fresh) * fresh).cummax(dim=0).values - 1
        tokens = self._normed(tokens)
        if past.tokens is not None:
            latest = torch.where(latest < 0, len(tokens) + torch.arange(latest.shape[1]), latest)
            tokens = torch.cat([tokens, past.tokens])
        tokens = functional.embedding(latest, tokens)
        past.tokens = tokens[-1].clone()
        return self._outputs(tokens, side)

"""DETR (Carion et al., 2020), run straight from its safetensors file, with a place for each temporal shift.

transformers' own needs timm for this checkpoint and offers no way in between its layers.

Shapes: B clips, T frames, N queries, D channels, and rows x cols cells of the encoder's grid.
"""

from collections.abc import Callable, Mapping
from math import pi

import torch
from torch import nn
from torch.nn import functional

from tats.checkpoints.folder import Weights, below
from tats.extract.pixels import normalised

Mover = Callable[[torch.Tensor], torch.Tensor]
"""A temporal shift of [B, T, ..., D], or `unmoved`."""

_NORM_EPSILON = 1e-5


def unmoved(features: torch.Tensor) -> torch.Tensor:
    return features


def _count(weights: Weights, prefix: str) -> int:
    return len({key.partition(".")[0] for key in below(weights, prefix)})


def _folded(weights: Weights, conv: str, norm: str, stride: int = 1) -> nn.Conv2d:
    """A convolution with its frozen batch norm multiplied in."""
    kernel = weights[f"{conv}.weight"]
    gain = weights[f"{norm}.weight"] * (weights[f"{norm}.running_var"] + _NORM_EPSILON).rsqrt()
    outputs, inputs, side, _ = kernel.shape
    layer = nn.Conv2d(inputs, outputs, side, stride, side // 2, device="meta")
    layer.weight = nn.Parameter((kernel * gain[:, None, None, None]).contiguous(memory_format=torch.channels_last))
    layer.bias = nn.Parameter(weights[f"{norm}.bias"] - weights[f"{norm}.running_mean"] * gain)
    return layer


class _Bottleneck(nn.Module):
    def __init__(self, weights: Weights, stride: int) -> None:
        super().__init__()
        self.narrow = _folded(weights, "conv1", "bn1")
        self.look = _folded(weights, "conv2", "bn2", stride)
        self.widen = _folded(weights, "conv3", "bn3")
        resizes = "downsample.0.weight" in weights
        self.skip = _folded(weights, "downsample.0", "downsample.1", stride) if resizes else nn.Identity()

    def forward(self, maps: torch.Tensor, moved: torch.Tensor) -> torch.Tensor:
        return self.widen(self.look(self.narrow(moved).relu_()).relu_()).add_(self.skip(maps)).relu_()


class ResNet(nn.Module):
    def __init__(self, weights: Weights) -> None:
        super().__init__()
        self.stem = _folded(weights, "conv1", "bn1", stride=2)
        self.blocks = nn.ModuleList(
            _Bottleneck(below(weights, f"layer{stage}.{block}."), stride=2 if stage > 1 and block == 0 else 1)
            for stage in range(1, 5)
            for block in range(_count(weights, f"layer{stage}."))
        )

    def forward(self, frames: torch.Tensor, move: Mover) -> torch.Tensor:
        """[B, T, rows, cols, channels] from uint8 RGB [B, T, H, W, 3]."""

        def as_clips(maps: torch.Tensor) -> torch.Tensor:
            return maps.permute(0, 2, 3, 1).unflatten(0, frames.shape[:2])

        def as_maps(clips: torch.Tensor) -> torch.Tensor:
            return clips.flatten(0, 1).permute(0, 3, 1, 2)

        maps = functional.max_pool2d(self.stem(as_maps(normalised(frames))), 3, stride=2, padding=1).relu_()
        for block in self.blocks:
            maps = block(maps, as_maps(move(as_clips(maps))))
        return as_clips(maps)


def _sine_positions(grid: torch.Tensor) -> torch.Tensor:
    """[rows * cols, D] for a grid [..., rows, cols, D]."""
    rows, cols, channels = grid.shape[-3:]
    periods = 10_000 ** (torch.arange(channels // 4, device=grid.device) * 4 / channels)

    def along(count: int) -> torch.Tensor:
        angles = torch.arange(1, count + 1, device=grid.device)[:, None] * (2 * pi / count) / periods
        return torch.stack([angles.sin(), angles.cos()], dim=-1).flatten(1)

    return torch.cat([along(rows).repeat_interleave(cols, dim=0), along(cols).repeat(rows, 1)], dim=1)


class _Attention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q_proj, self.k_proj, self.v_proj, self.out_proj = (nn.Linear(channels, channels) for _ in range(4))

    def forward(self, queries: torch.Tensor, keys: torch.Tensor, values: torch.Tensor) -> torch.Tensor:
        parts = self.q_proj(queries), self.k_proj(keys), self.v_proj(values)
        heads = (part.flatten(0, 1).unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in parts)
        return self.out_proj(functional.scaled_dot_product_attention(*heads).transpose(1, 2).reshape(queries.shape))


class _Layer(nn.Module):
    """The names are the checkpoint's. Only a decoder's layer attends to the encoder's output."""

    def __init__(self, channels: int, hidden: int, heads: int, *, decodes: bool) -> None:
        super().__init__()
        self.self_attn, self.self_attn_layer_norm = _Attention(channels, heads), nn.LayerNorm(channels)
        if decodes:
            self.encoder_attn, self.encoder_attn_layer_norm = _Attention(channels, heads), nn.LayerNorm(channels)
        self.fc1, self.fc2 = nn.Linear(channels, hidden), nn.Linear(hidden, channels)
        self.final_layer_norm = nn.LayerNorm(channels)

    def forward(self, state: torch.Tensor, places: torch.Tensor, move: Mover, *memory: torch.Tensor) -> torch.Tensor:
        placed = state + places
        state = self.self_attn_layer_norm(state + self.self_attn(placed, placed, state))
        if memory:
            state = self.encoder_attn_layer_norm(state + self.encoder_attn(state + places, *memory))
        return self.final_layer_norm(state + self.fc2(self.fc1(move(state)).relu_()))


def _layers(weights: Weights, heads: int) -> nn.ModuleList:
    hidden, channels = weights["0.fc1.weight"].shape
    decodes = "0.encoder_attn.q_proj.weight" in weights
    with torch.device("meta"):
        layers = nn.ModuleList(_Layer(channels, hidden, heads, decodes=decodes) for _ in range(_count(weights, "")))
    layers.load_state_dict(weights, assign=True)
    return layers


def _linear(weights: Weights) -> nn.Linear:
    kernel = weights["weight"].flatten(1)
    layer = nn.Linear(kernel.shape[1], len(kernel), device="meta")
    layer.load_state_dict({"weight": kernel, "bias": weights["bias"]}, assign=True)
    return layer


class Decoder(nn.Module):
    """Made from its own state dict, so a run that holds one needs no checkpoint."""

    def __init__(self, weights: Weights, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.places = nn.Parameter(weights["places"])
        self.layers = _layers(below(weights, "layers."), heads)
        self.layernorm = nn.LayerNorm(self.places.shape[1])
        self.layernorm.load_state_dict(below(weights, "layernorm."))

    def forward(self, encoded: torch.Tensor, move: Mover = unmoved) -> torch.Tensor:
        """Queries [B, T, N, D] from the encoder's output [B, T, rows, cols, D]."""
        values = encoded.flatten(2, 3)
        keys = values + _sine_positions(encoded)
        state = self.places.new_zeros(*encoded.shape[:2], *self.places.shape)
        for layer in self.layers:
            state = layer(state, self.places, move, keys, values)
        return self.layernorm(state)


def decoder_weights(weights: Weights) -> dict[str, torch.Tensor]:
    return below(weights, "model.decoder.") | {"places": weights["model.query_position_embeddings.weight"]}


class Detr(nn.Module):
    def __init__(self, weights: Weights, heads: int) -> None:
        super().__init__()
        self.backbone = ResNet(below(weights, "model.backbone.conv_encoder.model."))
        self.project = _linear(below(weights, "model.input_projection."))
        self.encoder = _layers(below(weights, "model.encoder.layers."), heads)
        self.decoder = Decoder(decoder_weights(weights), heads)
        self.classes = _linear(below(weights, "class_labels_classifier."))
        first, second, third = (_linear(below(weights, f"bbox_predictor.layers.{number}.")) for number in range(3))
        self.boxes = nn.Sequential(first, nn.ReLU(), second, nn.ReLU(), third, nn.Sigmoid())

    def encode(self, frames: torch.Tensor, place: str = "none", move: Mover = unmoved) -> torch.Tensor:
        """[B, T, rows, cols, D] from uint8 RGB [B, T, H, W, 3], with `move` applied at `place`."""

        def at(here: str) -> Mover:
            return move if here == place else unmoved

        grid = at("encoder-input")(self.project(self.backbone(frames, at("backbone"))).float())
        state, places = grid.flatten(2, 3), _sine_positions(grid)
        for layer in self.encoder:
            state = layer(state, places, at("encoder"))
        return at("encoder-output")(state).reshape(grid.shape)

    def actors(self, queries: torch.Tensor, weights: Mapping[int, float]) -> tuple[torch.Tensor, torch.Tensor]:
        """A weighted sum [..., N] of COCO's chances, and boxes [..., N, 4] as centre and size in fractions."""
        chances = self.classes(queries).softmax(dim=-1)
        counted = torch.stack([weight * chances[..., number] for number, weight in weights.items()])
        return counted.sum(dim=0), self.boxes(queries)

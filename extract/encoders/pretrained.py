"""SigLIP, X-CLIP and V-JEPA 2, run by transformers. Each is a `Network`."""

import torch
from torch import nn

from tats.extract.encoders.products import linear_layer, product_dtype
from tats.extract.encoders.stage import Encoder
from tats.extract.pixels import normalised
from tats.runtime.hardware import autocast, describe_arithmetic, fast_dtype

Outputs = tuple[torch.Tensor, torch.Tensor, torch.Tensor]


class _Narrowed(nn.Module):
    """Holds its weights in the narrow type. Autocast would convert them again for every picture."""

    def __init__(self, layer: nn.Linear, dtype: torch.dtype) -> None:
        super().__init__()
        self._product = linear_layer(layer.weight.detach(), layer.bias.detach(), dtype)

    def forward(self, tokens: torch.Tensor) -> torch.Tensor:
        return self._product(tokens.flatten(0, -2)).unflatten(0, tokens.shape[:-1])


def _narrow(module: nn.Module, dtype: torch.dtype) -> None:
    for name, child in module.named_children():
        if type(child) is nn.Linear and child.bias is not None:
            setattr(module, name, _Narrowed(child, dtype))
        else:
            _narrow(child, dtype)


class Pretrained:
    def __init__(self, encoder: Encoder, device: torch.device, precision: str) -> None:
        self._encoder, self._device = encoder, device
        self._dtype = torch.float32 if precision == "float32" else fast_dtype(device)
        products = product_dtype(device, precision)
        self.arithmetic = describe_arithmetic(device, products)
        self._model = encoder.checkpoint.load_model()
        for name, part in self._model.named_children():
            if not name.startswith(("text", "predictor")):
                part.to(device)
                if precision != "float32" and name in ("vision_model", "encoder"):
                    _narrow(part, products)

    def __call__(self, pixels: torch.Tensor) -> Outputs:
        wanted, side = self._encoder.preprocessing, pixels.shape[2] // self._encoder.patch_size
        clips = normalised(pixels, wanted.mean, wanted.std).permute(0, 1, 4, 2, 3)
        with autocast(self._device, self._dtype):
            patches, cls, pooled = self._forward(clips)
        return patches.float().unflatten(1, (side, side)), cls.float(), pooled.float()

    def _forward(self, clips: torch.Tensor) -> Outputs:
        raise NotImplementedError


class Siglip(Pretrained):
    def _forward(self, clips: torch.Tensor) -> Outputs:
        vision = self._model.vision_model
        tokens = vision.post_layernorm(vision.encoder(vision.embeddings(clips[:, 0])).last_hidden_state)
        # Its head puts tokens before pictures. Unless they lie so in memory, its products are very slow.
        pooled = vision.head(tokens.transpose(0, 1).contiguous().transpose(0, 1))
        return tokens, pooled, pooled


class XClip(Pretrained):
    def _forward(self, clips: torch.Tensor) -> Outputs:
        output = self._model.get_video_features(pixel_values=clips)
        tokens = self._model.vision_model.post_layernorm(output.last_hidden_state)
        return tokens[:, 1:], tokens[:, 0], output.pooler_output


class VJepa2(Pretrained):
    def _forward(self, clips: torch.Tensor) -> Outputs:
        tokens = self._model.encoder(pixel_values_videos=clips).last_hidden_state
        patches = tokens.reshape(-1, (clips.shape[-1] // self._encoder.patch_size) ** 2, tokens.shape[-1])
        means = patches.float().mean(dim=1)
        return patches, means, means


NETWORKS = {"siglip": Siglip, "xclip": XClip, "vjepa2": VJepa2}

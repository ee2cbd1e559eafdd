"""A `Network` that transformers runs."""

import torch
from torch import nn

from tats.extract.encoders.products import linear_layer, product_dtype
from tats.extract.encoders.stage import Encoder
from tats.extract.pixels import normalised
from tats.runtime.hardware import autocast, describe_arithmetic, fast_dtype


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

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        wanted, side, encode = self._encoder.preprocessing, self._encoder.patches_a_side, self._encoder.family.encode
        assert encode
        clips = normalised(pixels, wanted.mean, wanted.std).permute(0, 1, 4, 2, 3)
        with autocast(self._device, self._dtype):
            patches, cls, pooled = encode(self._model, clips)
        return patches.float().unflatten(1, (side, side)), cls.float(), pooled.float()

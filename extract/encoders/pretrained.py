"""SigLIP, X-CLIP and V-JEPA 2, run by transformers. Each is a `Network`."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import torch
import transformers
from torch import nn
from torch.nn import functional

from tats.errors import TatsError
from tats.extract.encoders.products import linear_layer, product_dtype
from tats.extract.encoders.stage import Encoder
from tats.extract.pixels import normalised
from tats.hardware import autocast, describe_arithmetic, fast_dtype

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
        transformers.utils.logging.disable_progress_bar()
        folder = encoder.checkpoint.folder
        try:
            self._model, report = transformers.AutoModel.from_pretrained(
                folder, dtype=torch.float32, use_safetensors=True, trust_remote_code=False, output_loading_info=True
            )
        except Exception as error:
            raise TatsError(f"Cannot load the model in {folder}: {error}. Fetch it again.") from error
        if report["missing_keys"]:  # transformers would fill them with noise.
            raise TatsError(
                f"The backbone in {folder} lacks the weights {min(report['missing_keys'])}. Fetch it again."
            )
        for name, part in self._model.eval().named_children():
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

    @cached_property
    def _tokenizer(self) -> Any:
        return transformers.AutoTokenizer.from_pretrained(self._encoder.checkpoint.folder, trust_remote_code=False)

    @torch.inference_mode()
    def text_vectors(self, texts: Sequence[str]) -> torch.Tensor:
        """Unit vectors [texts, any], in the space of the pooled vectors. A few names need no more than the CPU."""
        # SigLIP was trained on lower case, padded to its full length, and pools the last token.
        length = self._model.config.text_config.max_position_embeddings
        lowered = [text.lower() for text in texts]
        ids = self._tokenizer(lowered, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        return functional.normalize(self._model.get_text_features(input_ids=ids["input_ids"]).pooler_output, dim=-1)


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

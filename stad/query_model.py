"""Runs DETR over a clip's key frames, and matches the queries from each to the next."""

from functools import lru_cache, partial

import numpy as np
import torch
from torch import nn

from tats.errors import TatsError
from tats.extract.checkpoint import ModelFolder
from tats.extract.pixels import Batcher, quantised
from tats.hardware import autocast, describe_arithmetic, fast_dtype
from tats.stad.cache import SHIFT_FRACTIONS, QueryStage
from tats.stad.detr import Detr
from tats.stad.shift import match_queries, shift, tiles, untiled

# On a CPU the activations should stay in the cache; a GPU should be filled.
_CPU_PIXELS, _GPU_PIXELS = 400_000, 32_000_000


def load_detr(detector: ModelFolder) -> Detr:
    try:
        return Detr(detector.load_weights(), detector.config["decoder_attention_heads"]).eval().requires_grad_(False)
    except (KeyError, RuntimeError) as error:
        raise TatsError(
            f"The weights in {detector.folder} are not laid out as facebook/detr-resnet-50's ({error}). Fetch it again."
        ) from error


class QueryModel:
    def __init__(self, stage: QueryStage, device: torch.device) -> None:
        self._settings, self._device, self._batcher = stage.settings, device, Batcher(device)
        self._dtype = torch.float32 if stage.precision == "float32" else fast_dtype(device)
        self._detr = detr = load_detr(stage.detector).to(device)
        # The heads stay in float32: bfloat16 would round a box to 1/256 of the frame.
        for part in (detr.backbone, detr.project, detr.encoder, detr.decoder):
            for layer in part.modules():
                if isinstance(layer, nn.Linear | nn.Conv2d):
                    layer.to(self._dtype)

    def describe(self) -> str:
        return describe_arithmetic(self._device, self._dtype)

    @torch.inference_mode()
    def run(self, frames: np.ndarray) -> dict[str, dict[str, np.ndarray]]:
        clips = frames[:, None] if self._settings.shift == "none" else frames[tiles(len(frames))]
        most = (_CPU_PIXELS if self._device.type == "cpu" else _GPU_PIXELS) * 3 // clips[0].size
        outputs = self._batcher.run(self._detect, [clips], max(1, most))
        codes, scale, person, boxes, *encoded = (
            untiled(torch.from_numpy(output), len(frames)).numpy() for output in outputs
        )
        following = match_queries(torch.from_numpy(codes)).numpy()
        made = {"queries": {"codes": codes, "scale": scale, "person": person, "boxes": boxes, "following": following}}
        if encoded:
            codes, scale = encoded
            grid = np.array(scale.shape)
            made["encoder"] = {"codes": codes.reshape(scale.size, -1), "scale": scale.ravel(), "grid": grid}
        return made

    def _detect(self, clips: torch.Tensor) -> tuple[torch.Tensor, ...]:
        move = partial(shift, fraction=SHIFT_FRACTIONS[self._settings.shift_fraction])
        with autocast(self._device, self._dtype):
            encoded = self._detr.encode(clips, self._settings.shift, move)
            queries = self._detr.decoder(encoded).float()
        kept = quantised(encoded.float()) if self._settings.keep_encoder else ()
        return (*quantised(queries), *self._detr.people(queries), *kept)


@lru_cache(maxsize=1)
def load_query_model(stage: QueryStage, device: torch.device) -> QueryModel:
    return QueryModel(stage, device)

"""Runs DETR over the key frames of a batch, and matches the queries from each to the next."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import lru_cache, partial
from math import prod
from typing import TYPE_CHECKING

import numpy as np
import torch
from torch import nn

from tats.checkpoints.folder import ModelFolder
from tats.errors import TatsError
from tats.extract.colour import exact_rgb
from tats.extract.device import upload
from tats.extract.frames import Frames
from tats.extract.pixels import quantised
from tats.extract.stage import Made, StageModel
from tats.extract.video.planes import Size
from tats.runtime.hardware import autocast, describe_arithmetic, fast_dtype
from tats.stad.detr.network import Detr
from tats.stad.detr.shift import match_queries, shift, tiles, untiled
from tats.store.arrays import Arrays
from tats.store.segment import Entry

if TYPE_CHECKING:
    from tats.stad.detr.stage import QueryStage

# On a CPU the activations should stay in the cache; a GPU should be filled.
_CPU_PIXELS, _GPU_PIXELS = 400_000, 32_000_000
_OUTPUTS = ("codes", "scale", "person", "boxes", "encoder_codes", "encoder_scale")


def load_detr(detector: ModelFolder) -> Detr:
    try:
        return Detr(detector.load_weights(), detector.config["decoder_attention_heads"]).eval().requires_grad_(False)
    except (KeyError, RuntimeError) as error:
        raise TatsError(
            f"The weights in {detector.folder} are not laid out as facebook/detr-resnet-50's ({error}). Fetch it again."
        ) from error


@lru_cache(maxsize=1)
def _loaded(detector: ModelFolder, device: torch.device, dtype: torch.dtype) -> Detr:
    detr = load_detr(detector).to(device)
    # The heads stay in float32: bfloat16 would round a box to 1/256 of the frame.
    for part in (detr.backbone, detr.project, detr.encoder, detr.decoder):
        for layer in part.modules():
            if isinstance(layer, nn.Linear | nn.Conv2d):
                layer.to(dtype)
    return detr


class QueryModel(StageModel):
    def __init__(self, stage: QueryStage, device: torch.device) -> None:
        self._stage, self._settings, self._device = stage, stage.settings, device
        self._dtype = torch.float32 if stage.precision == "float32" else fast_dtype(device)
        self._weights = stage.actor_weights
        self._detr = _loaded(stage.detector, device, self._dtype)

    def _groups(self, frames: Frames) -> dict[tuple[Size, int], dict[int, np.ndarray]]:
        """The clips that go through DETR together: by frame size and tile length, each one's rows [tiles, length]."""
        groups: dict[tuple[Size, int], dict[int, np.ndarray]] = defaultdict(dict)
        for number, (take, rows) in enumerate(zip(frames.takes, frames.rows, strict=True)):
            tiled = rows[:, None] if self._settings.shift == "none" else rows[tiles(len(rows))]
            groups[self._stage.enough_pixels(take.size), tiled.shape[1]][number] = tiled
        return groups

    def launch(self, frames: Frames) -> Mapping[str, torch.Tensor]:
        outputs: dict[str, torch.Tensor] = {}
        for group, ((size, length), clips) in enumerate(self._groups(frames).items()):
            every_tile, parts = np.concatenate(list(clips.values())), []
            count = frames.at_once(*(most // (length * prod(size)) for most in (_CPU_PIXELS, _GPU_PIXELS)))
            for start in range(0, len(every_tile), count):
                rows, places = np.unique(every_tile[start : start + count], return_inverse=True)
                rgb = frames.converted(partial(exact_rgb, size=size), rows)
                parts.append(self._detect(rgb[upload(places.reshape(-1, length), self._device)]))
            columns = zip(_OUTPUTS, zip(*parts, strict=True), strict=False)
            outputs |= {f"{group}/{name}": torch.cat(column) for name, column in columns}
        return outputs

    def _detect(self, clips: torch.Tensor) -> tuple[torch.Tensor, ...]:
        move = partial(shift, fraction=self._settings.shifted_share)
        with autocast(self._device, self._dtype):
            encoded = self._detr.encode(clips, self._settings.shift, move)
            queries = self._detr.decoder(encoded).float()
        kept = quantised(encoded.float()) if self._settings.keep_encoder else ()
        return (*quantised(queries), *self._detr.actors(queries, self._weights), *kept)

    def collect(self, frames: Frames, outputs: Arrays) -> Sequence[Made]:
        made = {}
        for group, clips in enumerate(self._groups(frames).values()):
            start = 0
            for number, tiled in clips.items():
                own, count = slice(start, start := start + len(tiled)), len(frames.rows[number])
                names = (name for name in _OUTPUTS if f"{group}/{name}" in outputs)
                arrays = {name: untiled(torch.from_numpy(outputs[f"{group}/{name}"][own]), count) for name in names}
                made[number] = self._entries(frames, number, arrays)
        return [made[number] for number in range(len(made))]

    def _entries(self, frames: Frames, number: int, tensors: Mapping[str, torch.Tensor]) -> Made:
        span, arrays = frames.takes[number].span, {name: tensor.numpy() for name, tensor in tensors.items()}
        keys, columns = self._stage.frames(span), {"made_with": describe_arithmetic(self._device, self._dtype)}
        times = {"frame_indices": keys, "seconds": span.seconds_at(keys)}
        made = {"queries": Entry(columns, arrays | times | {"following": match_queries(tensors["codes"]).numpy()})}
        if self._settings.keep_encoder:
            codes, scale = arrays["encoder_codes"], arrays["encoder_scale"]
            flat = {"codes": codes.reshape(scale.size, -1), "scale": scale.ravel(), "grid": np.array(scale.shape)}
            made["encoder"] = Entry(columns, flat)
        return made

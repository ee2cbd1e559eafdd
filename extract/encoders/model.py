"""Runs an encoder over a batch's frames.

Shapes: n pictures, or clips where the encoder takes those; T times, D channels, K pooled vectors.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Protocol

import numpy as np
import torch

from tats.extract.colour import exact_rgb
from tats.extract.device import upload
from tats.extract.encoders.changes import padded
from tats.extract.encoders.dinov2 import Dinov2
from tats.extract.encoders.pretrained import Pretrained
from tats.extract.encoders.stage import Encoder, EncoderStage
from tats.extract.frames import Frames
from tats.extract.pixels import quantised
from tats.extract.stage import Made, StageModel
from tats.extract.video.planes import Layout
from tats.store.arrays import Arrays
from tats.store.segment import Entry

# On a CPU the activations should stay in the cache; a GPU should be filled.
_CPU_TOKENS, _GPU_TOKENS = 600, 70_000
_GPU_MULTIPLE_FRAMES = 64
"""cuDNN plans its attention anew for each shape, so batches are padded to a few."""


class Network(Protocol):
    arithmetic: str

    def __call__(self, pixels: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Patch tokens [n * T, rows, cols, D], a vector for each time [n * T, D], and pooled vectors [n * K, any].

        `pixels` is uint8 RGB [n, T * tubelet, side, side, 3]. A picture is one time, with one pooled vector.
        """


@lru_cache(maxsize=4)
def load_network(encoder: Encoder, device: torch.device, precision: str) -> Network:
    """Loaded once per process, and so again by itself on a worker that restarts."""
    if encoder.family.encode:
        return Pretrained(encoder, device, precision)
    return Dinov2(encoder.checkpoint, device, precision)


class EncoderModel(StageModel):
    def __init__(self, stage: EncoderStage, device: torch.device) -> None:
        self._stage, self._encoder = stage, stage.encoder
        self._network = load_network(stage.encoder, device, stage.settings.precision)

    def _preprocessed(self, pixels: torch.Tensor, layout: Layout) -> torch.Tensor:
        wanted, size = self._encoder.preprocessing, layout.turn.of(layout.size)
        if wanted.short_side is None:
            return exact_rgb(pixels, layout, (wanted.side, wanted.side), wanted.kernel)
        width, height = (wanted.short_side * side // min(size) for side in size)
        left, top = (width - wanted.side) // 2, (height - wanted.side) // 2
        resized = exact_rgb(pixels, layout, (width, height), wanted.kernel)
        return resized[:, top : top + wanted.side, left : left + wanted.side]

    def launch(self, frames: Frames) -> Mapping[str, torch.Tensor]:
        parts = []
        for patches, cls, pooled in self._encoded(frames):
            tokens = dict(zip(("codes", "scale"), quantised(patches), strict=True)) if self._stage.first else {}
            parts.append({**tokens, "cls": cls.half(), "vectors": pooled})
        return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}

    def _encoded(self, frames: Frames) -> Iterator[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        pixels, network = frames.converted(self._preprocessed), self._network
        if isinstance(network, Dinov2) and network.approximates:
            yield from map(network.changes_only, pixels.split(frames.run_lengths))
            return
        if self._encoder.family.takes_clips:
            pixels = pixels[upload(np.stack([rows.ravel() for rows in frames.rows]), frames.device)]
        else:
            pixels = pixels[:, None]
        tokens = pixels.shape[1] // self._encoder.sizes.tubelet * self._encoder.patches_a_side**2
        multiple = frames.at_once(1, _GPU_MULTIPLE_FRAMES // pixels.shape[1])
        size = -(-frames.at_once(_CPU_TOKENS // tokens, _GPU_TOKENS // tokens) // multiple) * multiple
        for part in pixels.split(size):  # Only the last is padded, so the padding's outputs come after all others.
            yield network(padded(part, multiple))

    def collect(self, frames: Frames, outputs: Arrays) -> Sequence[Made]:
        stage, made = self._stage, []
        columns, kinds = {"made_with": self._network.arithmetic}, [features.kind for features in stage.feature_sets]
        for number, (take, rows) in enumerate(zip(frames.takes, frames.rows, strict=True)):
            seen = stage.frames(take.span)
            if self._encoder.family.takes_clips:
                times = number * len(seen) + np.arange(len(seen))
                count = len(outputs["vectors"]) * len(seen) // len(outputs["cls"])
                pooled, seen = number * count + np.arange(count), seen.reshape(count, -1)
            else:
                times, kept = rows[:, 0], stage.pooled_images if stage.first else slice(None)
                pooled, seen = times[kept], seen[kept]
            arrays = {}
            if "tokens" in kinds:
                sampled = take.span.sampled(stage.settings.frames)
                arrays["tokens"] = {name: _rows(outputs[name], times) for name in ("codes", "scale", "cls")}
                arrays["tokens"] |= {"frame_indices": sampled, "seconds": take.span.seconds_at(sampled)}
            if "pooled" in kinds:
                seconds = take.span.seconds_at(seen).mean(axis=1)
                arrays["pooled"] = {"vectors": outputs["vectors"][pooled], "frame_indices": seen, "seconds": seconds}
            made.append({kind: Entry(columns, one) for kind, one in arrays.items()})
        return made


def _rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Copies nothing where they are neighbours, as they usually are."""
    return array[rows[0] : rows[-1] + 1] if (np.diff(rows) == 1).all() else array[rows]

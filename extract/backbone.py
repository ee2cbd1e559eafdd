"""DINOv2 patch and CLS tokens for batches of clips.

Shapes: T frames, D channels.
"""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch

from tats.errors import TatsError
from tats.extract.checkpoint import Checkpoint
from tats.extract.dinov2 import Dinov2
from tats.extract.pixels import Batcher, quantised
from tats.hardware import describe_arithmetic, fast_dtype

_CPU_FRAMES, _GPU_FRAMES = 2, 1 << 16
"""On a CPU the activations should stay in the cache."""


class Backbone:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: str) -> None:
        self.device = device
        self.dtype = torch.float32 if precision == "float32" else fast_dtype(device)
        self._batcher = Batcher(device)
        weights = {key: value.to(device) for key, value in checkpoint.load_weights().items()}
        try:
            self._model = Dinov2(weights, checkpoint.config, self.dtype)
        except KeyError as error:
            raise TatsError(
                f"The backbone in {checkpoint.folder} lacks the weights {error}. Fetch it again."
            ) from error

    def describe(self) -> str:
        return describe_arithmetic(self.device, self.dtype)

    @torch.inference_mode()
    def embed(self, clips: Sequence[np.ndarray]) -> list[dict[str, np.ndarray]]:
        """For each uint8 RGB [T, side, side, 3]: codes [T, rows, cols, D], scale [T, rows, cols], cls [T, D]."""
        outputs = self._batcher.run(
            self._embed_frames, clips, _CPU_FRAMES if self.device.type == "cpu" else _GPU_FRAMES
        )
        arrays = (np.split(output, len(clips)) for output in outputs)
        return [dict(zip(("codes", "scale", "cls"), clip, strict=True)) for clip in zip(*arrays, strict=True)]

    def _embed_frames(self, frames: torch.Tensor) -> tuple[torch.Tensor, ...]:
        patches, cls = self._model(frames)
        return *quantised(patches), cls.half()


@lru_cache(maxsize=1)
def load_backbone(checkpoint: Checkpoint, device: torch.device, precision: str) -> Backbone:
    """Loaded once per process, and so again by itself on a worker that restarts."""
    return Backbone(checkpoint, device, precision)

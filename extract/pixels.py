"""What goes into a network and what comes out: normalised pixels, int8 vectors, and batches that fit."""

from collections.abc import Callable, Sequence

import numpy as np
import torch

from tats.errors import TatsError

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


def normalised(frames: torch.Tensor) -> torch.Tensor:
    """float32 from uint8 RGB [..., 3]."""
    mean, std = 255 * torch.tensor([IMAGENET_MEAN, IMAGENET_STD]).to(frames.device, non_blocking=True)
    return (frames - mean).div_(std)


def quantised(vectors: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """int8 codes [..., D] and the scale [...] that restores them."""
    scale = vectors.abs().amax(dim=-1).clamp_min(1e-12) / 127
    return (vectors / scale[..., None]).round().to(torch.int8), scale


class Batcher:
    """Runs a network over arrays in batches, which halve for good when the device runs out of memory."""

    def __init__(self, device: torch.device) -> None:
        self._device, self._most = device, 1 << 16

    def run(
        self, network: Callable[[torch.Tensor], Sequence[torch.Tensor]], arrays: Sequence[np.ndarray], most: int
    ) -> list[np.ndarray]:
        """Each output of `network` for the uint8 `arrays` joined along their first axis."""
        pinned = self._device.type == "cuda"
        inputs = torch.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), dtype=torch.uint8, pin_memory=pinned)
        np.concatenate(arrays, out=inputs.numpy())
        parts: list[list[torch.Tensor]] = []
        done = 0
        while done < len(inputs):
            batch = inputs[done : done + min(most, self._most)]
            try:
                outputs = network(batch.to(self._device, non_blocking=pinned))
                parts.append([output.to("cpu", non_blocking=pinned) for output in outputs])
                done += len(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise TatsError(
                        f"{self._device} has too little free memory for one frame. Free some, or use --device cpu."
                    ) from error
                self._most = len(batch) // 2
        if pinned:
            torch.cuda.current_stream(self._device).synchronize()
        # Concatenating copies, which also hands the pinned buffers back.
        return [np.concatenate(columns) for columns in zip(*parts, strict=True)]

"""DINOv2 patch and CLS tokens for batches of clips.

Shapes: B clips, T frames, D channels.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
import torch

from tats.errors import TatsError
from tats.extract.checkpoint import Checkpoint
from tats.hardware import autocast, fast_dtype

IMAGENET_MEAN = (0.485, 0.456, 0.406)
IMAGENET_STD = (0.229, 0.224, 0.225)


class Backbone:
    def __init__(self, checkpoint: Checkpoint, device: torch.device, precision: str) -> None:
        self.device = device
        self.dtype = torch.float32 if precision == "float32" else fast_dtype(device)
        self._patch_pixels = checkpoint.patch_pixels
        self._most_frames = 1 << 16
        self._model = _load(checkpoint).to(device)
        # Only the blocks' matrix products are reduced. A reduced patch embedding would double the error.
        for layer in self._model.modules():
            if isinstance(layer, torch.nn.Linear):
                layer.to(self.dtype)
        embed_patches = self._model.embeddings.forward

        def embed_in_float32(*args: object, **kwargs: object) -> torch.Tensor:
            with autocast(device, torch.float32):
                return embed_patches(*args, **kwargs)

        self._model.embeddings.forward = embed_in_float32
        self._mean, self._std = (
            255 * torch.tensor(values, device=device).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD)
        )

    def describe(self) -> str:
        return f"{self.device.type} {str(self.dtype).removeprefix('torch.')}"

    @torch.inference_mode()
    def embed(self, clips: Sequence[np.ndarray]) -> list[dict[str, np.ndarray]]:
        """For each uint8 RGB [T, side, side, 3]: codes [T, rows, cols, D], scale [T, rows, cols], cls [T, D]."""
        pinned = self.device.type == "cuda"
        frames = torch.empty((len(clips) * len(clips[0]), *clips[0].shape[1:]), dtype=torch.uint8, pin_memory=pinned)
        np.concatenate(clips, out=frames.numpy())
        parts: list[list[torch.Tensor]] = []
        done = 0
        while done < len(frames):
            batch = frames[done : done + self._most_frames]
            try:
                parts.append([array.to("cpu", non_blocking=pinned) for array in self._embed_frames(batch)])
                done += len(batch)
            except torch.OutOfMemoryError as error:
                if len(batch) == 1:
                    raise TatsError(
                        f"{self.device} has too little free memory for one frame. Free some, or use --device cpu."
                    ) from error
                self._most_frames = len(batch) // 2
        if pinned:
            torch.cuda.current_stream(self.device).synchronize()
        # Concatenating copies, which also hands the pinned buffers back.
        arrays = (np.split(np.concatenate(columns), len(clips)) for columns in zip(*parts, strict=True))
        return [dict(zip(("codes", "scale", "cls"), clip, strict=True)) for clip in zip(*arrays, strict=True)]

    def _embed_frames(self, frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        side = frames.shape[1] // self._patch_pixels
        pixels = (frames.to(self.device, non_blocking=True).permute(0, 3, 1, 2).float() - self._mean) / self._std
        with autocast(self.device, self.dtype):
            hidden = self._model(pixel_values=pixels).last_hidden_state.float()
        patches = hidden[:, -side * side :].unflatten(1, (side, side))  # Registers, if any, come before.
        scale = patches.abs().amax(dim=-1).clamp_min(1e-12) / 127
        return (patches / scale[..., None]).round().to(torch.int8), scale, hidden[:, 0].half()


def _load(checkpoint: Checkpoint) -> Any:
    import transformers
    from safetensors import SafetensorError

    transformers.utils.logging.disable_progress_bar()
    try:
        model, report = transformers.AutoModel.from_pretrained(
            checkpoint.folder,
            attn_implementation="sdpa",
            dtype=torch.float32,
            use_safetensors=True,
            trust_remote_code=False,
            output_loading_info=True,
        )
    except (OSError, RuntimeError, SafetensorError) as error:
        raise TatsError(f"Cannot load the backbone in {checkpoint.folder}: {error}. Fetch it again.") from error
    if missing := sorted(key for key in report["missing_keys"] if "mask_token" not in key):
        raise TatsError(f"The backbone in {checkpoint.folder} lacks the weights {missing[0]}. Fetch it again.")
    return model.eval()


@lru_cache(maxsize=1)
def load_backbone(checkpoint: Checkpoint, device: torch.device, precision: str) -> Backbone:
    """Loaded once per process, and so again by itself on a worker that restarts."""
    return Backbone(checkpoint, device, precision)

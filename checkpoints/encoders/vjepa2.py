"""V-JEPA 2 (Assran et al., 2025)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tats.checkpoints.encoders.family import Family, Sizes, Unrelated, vision_sizes

if TYPE_CHECKING:
    from torch import Tensor


def _sizes(config: Mapping[str, Any]) -> Sizes:
    return replace(
        vision_sizes(config), image_size=config.get("image_size", 256), tubelet=config.get("tubelet_size", 2)
    )


def _encode(model: Any, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    tokens = model.encoder(pixel_values_videos=clips).last_hidden_state
    patches = tokens.reshape(-1, (clips.shape[-1] // model.config.patch_size) ** 2, tokens.shape[-1])
    means = patches.float().mean(dim=1)
    return patches, means, means


FAMILY = Family(
    title="V-JEPA 2",
    model_types=("vjepa2",),
    models={"vjepa2-large": "facebook/vjepa2-vitl-fpc64-256"},
    encode=_encode,
    unrelated=Unrelated(scene=0.64, layout=0.58, pooled=0.64),
    sizes=_sizes,
    any_size=True,
    takes_clips=True,
)

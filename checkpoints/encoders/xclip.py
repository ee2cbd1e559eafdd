"""X-CLIP (Ni et al., 2022)."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from tats.checkpoints.encoders.family import Family, Sizes, Unrelated, vision_sizes

if TYPE_CHECKING:
    from torch import Tensor


def _sizes(config: Mapping[str, Any]) -> Sizes:
    return replace(
        vision_sizes(config, patch_size=32),
        pooled_channels=config.get("projection_dim", 512),
        fixed_frames=(config.get("vision_config") or config).get("num_frames", 8),
    )


def _encode(model: Any, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    output = model.get_video_features(pixel_values=clips)
    tokens = model.vision_model.post_layernorm(output.last_hidden_state)
    return tokens[:, 1:], tokens[:, 0], output.pooler_output


FAMILY = Family(
    title="X-CLIP",
    model_types=("xclip",),
    models={"xclip-base": "microsoft/xclip-base-patch32"},
    encode=_encode,
    unrelated=Unrelated(scene=0.23, layout=0.11, pooled=0.23),
    sizes=_sizes,
    takes_clips=True,
    reads_text=True,
    saw_kinetics=True,
)

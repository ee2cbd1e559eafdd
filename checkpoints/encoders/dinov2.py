"""DINOv2 (Oquab et al., 2023). extract/encoders/dinov2.py runs it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tats.checkpoints.encoders.family import Family, Sizes, Unrelated, vision_sizes


def _sizes(config: Mapping[str, Any]) -> Sizes:
    """It was finished at 518 pixels, and is usually run at 224."""
    return replace(vision_sizes(config, patch_size=14), image_size=224)


FAMILY = Family(
    title="DINOv2",
    model_types=("dinov2", "dinov2_with_registers"),
    models={f"dinov2-{size}": f"facebook/dinov2-{size}" for size in ("small", "base", "large", "giant")},
    encode=None,
    unrelated=Unrelated(scene=0.16, layout=0.33, pooled=0.16),
    sizes=_sizes,
    any_size=True,
)

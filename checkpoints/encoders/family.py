"""All that the rest of tats asks about a kind of encoder.

Shapes: n pictures, or clips where it takes those; T times, P patches, D channels, K pooled vectors.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from torch import Tensor

    Outputs = tuple[Tensor, Tensor, Tensor]


@dataclass(frozen=True)
class Unrelated:
    """Its mean cosine between clips of different places. The mixer sees only how far above this a pair is.

    `make bench ARGS="unrelated STORE"` prints them. The shipped ones are from JHMDB's training classes.
    """

    scene: float
    layout: float
    pooled: float


@dataclass(frozen=True)
class Sizes:
    """Those of one checkpoint."""

    channels: int
    patch_size: int
    image_size: int
    pooled_channels: int
    fixed_frames: int | None = None
    """How many frames it must be given."""
    tubelet: int = 1
    """How many frames make one token."""


def vision_sizes(config: Mapping[str, Any], patch_size: int = 16) -> Sizes:
    """The defaults are transformers', which a saved configuration may leave out."""
    vision = config.get("vision_config") or config
    channels = vision.get("hidden_size", 768)
    return Sizes(channels, vision.get("patch_size", patch_size), vision.get("image_size", 224), channels)


@dataclass(frozen=True, kw_only=True)
class Family:
    title: str
    model_types: tuple[str, ...]
    """As in transformers' config.json."""
    models: Mapping[str, str] = field(hash=False)
    """Hugging Face ids, by their short names."""
    encode: Callable[[Any, Tensor], Outputs] | None
    """Takes transformers' model and normalised frames [n, T * tubelet, 3, side, side]. Gives patch tokens
    [n * T, P, D], a vector for each time [n * T, D], and pooled vectors [n * K, any]. A picture is one time, with one
    pooled vector. None for DINOv2, which is our own code."""
    unrelated: Unrelated
    sizes: Callable[[Mapping[str, Any]], Sizes] = vision_sizes
    any_size: bool = False
    takes_clips: bool = False
    """Whether frames see each other. Otherwise each is encoded alone, and overlapping windows share them."""
    reads_text: bool = False
    saw_kinetics: bool = False
    """Whether it was trained on that set's labels."""

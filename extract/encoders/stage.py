"""An encoder as a stage: which one, what it sees of a clip, and what is kept of it."""

from __future__ import annotations

import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.checkpoints.encoders import dinov2, family_of, find_backbone
from tats.checkpoints.encoders.family import Family, Sizes
from tats.checkpoints.folder import ModelFolder
from tats.errors import TatsError, VideoError
from tats.extract.sampling import Span
from tats.extract.settings import Settings
from tats.extract.stage import Stage, StageModel
from tats.extract.video.planes import Size
from tats.store.layout import FeatureSet, code_version

if TYPE_CHECKING:
    import torch

VERSION = 1
"""Raise it with a change to preprocessing or to a model that moves tokens by more than their rounding."""
_POOLED_IMAGES = 3
_OVERSAMPLING, _MOST_CROPPED_ASPECT = 3, 16
_PILLOW_FILTERS = {2: "bilinear", 3: "bicubic"}


@dataclass(frozen=True)
class Preprocessing:
    side: int
    short_side: int | None = None
    """Where the centre is cropped, what the short side is resized to first. None squeezes the whole frame."""
    kernel: str = "bilinear"
    mean: tuple[float, ...] = (0.485, 0.456, 0.406)
    std: tuple[float, ...] = (0.229, 0.224, 0.225)


@dataclass(frozen=True)
class Encoder:
    checkpoint: ModelFolder
    family: Family
    sizes: Sizes
    preprocessing: Preprocessing

    @property
    def patches_a_side(self) -> int:
        return self.preprocessing.side // self.sizes.patch_size


def find_encoder(name: str, image_size: int | None = None) -> Encoder:
    found = find_backbone(name)
    family = family_of(found)
    sizes = family.sizes(found.config)
    if (side := image_size or sizes.image_size) != sizes.image_size and not family.any_size:
        raise TatsError(f"--image-size is {side}, and {found.name} takes only {sizes.image_size}. Leave it out.")
    if side % sizes.patch_size:
        raise TatsError(f"--image-size is {side}; give a multiple of the patch size, {sizes.patch_size}.")
    if family != dinov2.FAMILY:
        return Encoder(found, family, sizes, _configured(found, sizes.image_size, side))
    if (activation := found.config.get("hidden_act", "gelu")) != "gelu":
        raise TatsError(f"The backbone {found.name} uses {activation}, and DINOv2 uses gelu. Choose another.")
    # Its own processor crops for classifying pictures, which would leave tracks at the sides without tokens.
    return Encoder(found, family, sizes, Preprocessing(side))


def _configured(found: ModelFolder, own_size: int, side: int) -> Preprocessing:
    try:
        config = json.loads(max(Path(found.folder).glob("*preprocessor_config.json")).read_bytes())
        size, crops = config["size"], config.get("do_center_crop")
        short_side = (size if isinstance(size, int) else size["shortest_edge"]) * side // own_size if crops else None
        kernel = _PILLOW_FILTERS[config["resample"]]
        return Preprocessing(side, short_side, kernel, tuple(config["image_mean"]), tuple(config["image_std"]))
    except (ValueError, KeyError, TypeError) as error:
        raise TatsError(
            f"The backbone {found.name} needs a preprocessor_config.json with its size, filter, mean and deviation. "
            f"Save its processor into {found.folder}."
        ) from error


@dataclass(frozen=True)
class EncoderStage(Stage):
    encoder: Encoder
    settings: Settings
    first: bool
    """The first encoder gives the patch tokens. Of a later one only pooled vectors are kept."""

    def __post_init__(self) -> None:
        if self.first and self.encoder.sizes.fixed_frames not in (None, self.settings.frames):
            raise TatsError(
                f"--frames is {self.settings.frames}, and {self.encoder.checkpoint.name} gives tokens for exactly "
                f"{self.encoder.sizes.fixed_frames}. Use that, or name another --backbone first."
            )

    @cached_property
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        encoder, preprocessing = self.encoder, self.encoder.preprocessing
        identity: dict[str, Any] = {
            "weights_sha256": encoder.checkpoint.sha256,
            "channels": encoder.sizes.channels,
            **self.settings.frame_choice,
            "image_size": preprocessing.side,
            "patch_size": encoder.sizes.patch_size,
            "precision": self.settings.precision,
            **code_version("encoder_version", VERSION),
        }
        kinds = ["tokens" if self.first else "pooled"]
        if encoder.family != dinov2.FAMILY:
            identity |= {"filter": preprocessing.kernel, "mean": [*preprocessing.mean], "std": [*preprocessing.std]}
            identity |= {"resized_short_side": preprocessing.short_side} if preprocessing.short_side else {}
            kinds = ["pooled", "tokens"] if self.first else kinds
        origin = {
            "backbone": encoder.checkpoint.name,
            "model_type": encoder.checkpoint.config["model_type"],
            "revision": encoder.checkpoint.revision,
            "encoder_version": VERSION,
        }
        return tuple(FeatureSet(kind, identity, origin) for kind in kinds)

    @property
    def pooled_images(self) -> np.ndarray:
        """Which of the sampled frames an encoder of pictures keeps pooled vectors for."""
        return np.unique((np.arange(_POOLED_IMAGES) + 0.5) * self.settings.frames // _POOLED_IMAGES).astype(np.int64)

    def frames(self, span: Span) -> np.ndarray:
        """[times, tubelet]. A tubelet is centred on its sampled frame, so that its tokens lie under the tracks."""
        count, tubelet = self.encoder.sizes.fixed_frames or self.settings.frames, self.encoder.sizes.tubelet
        sampled = span.sampled(count)
        if not self.first and not self.encoder.family.takes_clips:
            sampled = sampled[self.pooled_images]
        offsets = ((np.arange(tubelet) + 0.5) / tubelet - 0.5) * (span.last - span.first) / (count - 1)
        return np.asarray((sampled[:, None] + offsets).round().clip(span.first, span.last), np.int64)

    def enough_pixels(self, size: Size) -> Size | None:
        """Frames above 1080p are averaged down first, unless the tokens must be exact."""
        wanted = self.encoder.preprocessing
        if wanted.short_side and max(size) > _MOST_CROPPED_ASPECT * min(size):
            raise VideoError(f"its frames are {size[0]} x {size[1]}, too narrow for a backbone that crops a square")
        factor = _OVERSAMPLING * (wanted.short_side or wanted.side) / min(size)
        width, height = (2 * round(factor * side / 2) for side in size)
        return None if self.settings.precision == "float32" else (width, height)

    def expected_bytes(self, kind: str, frame_count: int) -> int:
        channels, patches = self.encoder.sizes.channels, self.encoder.patches_a_side**2
        return self.settings.frames * (4 * channels + (patches * (channels + 8) if kind == "tokens" else 0))

    def load(self, device: torch.device, stall_seconds: float) -> StageModel:
        from tats.extract.encoders.model import EncoderModel

        return EncoderModel(self, device)

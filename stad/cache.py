"""What DETR extraction stores, as a stage of the extraction engine. Importing this does not import torch."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from tats.errors import TatsError, require_choice, require_range
from tats.extract.checkpoint import ModelFolder, find_model
from tats.extract.key_frames import FrameModel, KeyFrames
from tats.store.layout import FeatureSet

if TYPE_CHECKING:
    import torch

DETECTORS = ("detr-resnet-50", "detr-resnet-101")
EARLY_SHIFTS = ("none", "backbone", "encoder-input", "encoder", "encoder-output")
SHIFT_FRACTIONS = {"1/8": 0.125, "1/4": 0.25}
_TYPICAL_CELLS = 200


@dataclass(frozen=True, kw_only=True)
class QuerySettings:
    detector: str = DETECTORS[0]
    """detr-resnet-50, a Hugging Face id or a folder."""
    every: int = 1
    short_side: int | None = None
    """In pixels. By default a frame's own, brought within 240 to 480."""
    shift: str = "none"
    """One of EARLY_SHIFTS. Shifts after the encoder are training settings."""
    shift_fraction: str = "1/8"
    """Of the channels, in each direction."""
    keep_encoder: bool = False

    def __post_init__(self) -> None:
        require_range("--every", self.every, 1, 64)
        if self.short_side is not None:
            require_range("--short-side", self.short_side, 32, 1080)
        require_choice("--shift", self.shift, EARLY_SHIFTS)
        require_choice("--shift-fraction", self.shift_fraction, SHIFT_FRACTIONS)


def find_detector(name: str) -> ModelFolder:
    found = find_model("detector", name, DETECTORS)
    config = found.config
    if config["model_type"] != "detr" or config.get("dilation") or config.get("id2label", {}).get("1") != "person":
        raise TatsError(f"The detector {found.name} is not an undilated DETR for COCO; choose {DETECTORS[0]}.")
    return found


@dataclass(frozen=True)
class QueryStage:
    settings: QuerySettings
    detector: ModelFolder
    precision: str
    decoder: str

    @property
    def key_frames(self) -> KeyFrames:
        return KeyFrames(self.settings.every, self.settings.short_side)

    @property
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        config, asked = self.detector.config, asdict(self.settings)
        names = ("every", "short_side", "shift", *(["shift_fraction"] if self.settings.shift != "none" else []))
        settings: dict[str, Any] = {
            "detector_sha256": self.detector.sha256,
            "query_channels": config["d_model"],
            **{name: asked[name] for name in names},
            "precision": self.precision,
            **({} if self.decoder == "pyav" else {"decoder": self.decoder}),
        }
        origin = {"detector": self.detector.name, "revision": self.detector.revision}
        kinds = ("encoder", "queries") if self.settings.keep_encoder else ("queries",)
        return tuple(FeatureSet(kind, settings, origin) for kind in kinds)

    def bytes_per_frame(self, kind: str) -> int:
        config = self.detector.config
        return int((config["num_queries"] if kind == "queries" else _TYPICAL_CELLS) * (config["d_model"] + 16))

    def load(self, device: torch.device) -> FrameModel:
        from tats.stad.query_model import load_query_model

        return load_query_model(self, device)

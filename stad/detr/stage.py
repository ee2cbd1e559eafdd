"""What DETR extraction stores, as a stage of the extraction engine. Importing this does not import torch."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.checkpoints.folder import ModelFolder, find_model
from tats.errors import TatsError, require_choice, require_range
from tats.extract.sampling import Span
from tats.extract.stage import Stage, StageModel
from tats.extract.video.planes import Size
from tats.runtime.names import name_key
from tats.store.layout import DETECTOR_VERSION, FeatureSet, code_version

if TYPE_CHECKING:
    import torch

VERSION = 2
"""Raise it with a change that moves queries, boxes or their matching by more than their rounding."""
DETECTORS = ("detr-resnet-50", "detr-resnet-101")
EARLY_SHIFTS = ("none", "backbone", "encoder-input", "encoder", "encoder-output")
SHIFT_FRACTIONS = {"1/8": 0.125, "1/4": 0.25}
AUTO, _KEYS_A_SECOND = "auto", 5
_TYPICAL_CELLS = 200
_SHORT_SIDE_PIXELS = (320, 480)
_MOST_ASPECT, _CELL_PIXELS = 2.5, 32
_CREATURES = {"person", "bird", "cat", "dog", "horse", "sheep", "cow", "elephant", "bear", "zebra", "giraffe"}
_MISTAKEN_WEIGHT = 0.08
"""DETR takes a tumbling person for a dog or a bird. This is enough to go on following an actor, and never to start."""


@dataclass(frozen=True, kw_only=True)
class QuerySettings:
    detector: str = DETECTORS[0]
    """detr-resnet-50, a Hugging Face id or a folder."""
    every: int | str = 1
    """Frames from one key frame to the next, or "auto" for five a second."""
    actor: str = "person"
    """One of COCO's classes, or several with commas between."""
    short_side: int | None = None
    """In pixels. By default a frame's own, brought within 320 to 480."""
    shift: str = "none"
    """One of EARLY_SHIFTS. Shifts after the encoder are training settings."""
    shift_fraction: str = "1/8"
    """Of the channels, in each direction."""
    keep_encoder: bool = False

    def __post_init__(self) -> None:
        if self.every != AUTO:
            if not str(self.every).isdecimal():
                raise TatsError(f"--every is {self.every!r}; give {AUTO}, or a number of frames such as 4.")
            object.__setattr__(self, "every", int(self.every))
            require_range("--every", int(self.every), 1, 64)
        object.__setattr__(self, "actor", ",".join(sorted(set(map(name_key, self.actor.split(","))))))
        if self.short_side is not None:
            require_range("--short-side", self.short_side, 32, 1080)
        require_choice("--shift", self.shift, EARLY_SHIFTS)
        require_choice("--shift-fraction", self.shift_fraction, SHIFT_FRACTIONS)

    @property
    def shifted_share(self) -> float:
        return SHIFT_FRACTIONS[self.shift_fraction]


def find_detector(name: str) -> ModelFolder:
    found = find_model("detector", name, {short: f"facebook/{short}" for short in DETECTORS})
    config = found.config
    if config["model_type"] != "detr" or config.get("dilation") or config.get("id2label", {}).get("1") != "person":
        raise TatsError(f"The detector {found.name} is not an undilated DETR for COCO; choose {DETECTORS[0]}.")
    return found


def detector_size(size: Size, short_side: int | None) -> Size:
    """Each side is a whole number of the backbone's cells and one pixel, so that the last cell is on the last pixel.

    DETR takes it to be there. At 640 x 480 it is 31 pixels short, and boxes lie up to 25 too far right and down.
    """
    side = short_side or float(np.clip(min(size), *_SHORT_SIDE_PIXELS))
    factor = min(side / min(size), _MOST_ASPECT * side / max(size))
    width, height = (_CELL_PIXELS * max(1, round(pixels * factor / _CELL_PIXELS)) + 1 for pixels in size)
    return width, height


@dataclass(frozen=True)
class QueryStage(Stage):
    settings: QuerySettings
    detector: ModelFolder
    precision: str
    decoder: str

    def frames(self, span: Span) -> np.ndarray:
        """The last frame is always one, so that no box is ever extrapolated."""
        every = self.settings.every
        if every == AUTO:
            every = max(1, round((len(span.seconds) - 1) / max(np.ptp(span.seconds), 1e-3) / _KEYS_A_SECOND))
        return np.append(np.arange(span.first, span.last, int(every)), span.last)

    @property
    def actor_weights(self) -> dict[int, float]:
        """How much each of COCO's classes counts as the actor, by its number."""
        labels, wanted = self.detector.config["id2label"].items(), self.settings.actor.split(",")
        numbers = {name_key(name): int(number) for number, name in labels if name != "N/A"}
        for name in wanted:
            require_choice("--actor", name, numbers)
        others = _CREATURES & numbers.keys() if _CREATURES.intersection(wanted) else ()
        return {numbers[name]: _MISTAKEN_WEIGHT for name in sorted(others)} | {numbers[name]: 1 for name in wanted}

    def enough_pixels(self, size: Size) -> Size:
        return detector_size(size, self.settings.short_side)

    @cached_property
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        config, asked = self.detector.config, asdict(self.settings)
        self.actor_weights  # noqa: B018  Refuses an unknown actor before any work.
        names = ("every", "short_side", "shift", *(["shift_fraction"] if self.settings.shift != "none" else []))
        settings: dict[str, Any] = {
            "detector_sha256": self.detector.sha256,
            "query_channels": config["d_model"],
            **{name: asked[name] for name in names},
            **({} if self.settings.actor == "person" else {"actor": self.settings.actor}),
            "precision": self.precision,
            **({} if self.decoder == "pyav" else {"decoder": self.decoder}),
            **code_version(DETECTOR_VERSION, VERSION),
        }
        origin = {"detector": self.detector.name, "revision": self.detector.revision, DETECTOR_VERSION: VERSION}
        kinds = ("encoder", "queries") if self.settings.keep_encoder else ("queries",)
        return tuple(FeatureSet(kind, settings, origin) for kind in kinds)

    def expected_bytes(self, kind: str, frame_count: int) -> int:
        config = self.detector.config
        vectors = config["num_queries"] if kind == "queries" else _TYPICAL_CELLS
        every = 6 if self.settings.every == AUTO else int(self.settings.every)
        return int((frame_count // every + 1) * vectors * (config["d_model"] + 16))

    def load(self, device: torch.device, stall_seconds: float) -> StageModel:
        from tats.stad.detr.model import QueryModel

        return QueryModel(self, device)

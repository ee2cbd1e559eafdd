"""Stands in for a stage's work on the device. Readers import this too, so it must not import torch."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tats.extract.sampling import Span
from tats.extract.stage import Made, Stage, StageModel
from tats.extract.video.planes import Size
from tats.store import FeatureSet
from tats.store.arrays import Arrays

if TYPE_CHECKING:
    import torch

    from tats.extract.frames import Frames


class Replaying(StageModel):
    """Answers every clip as the real model answered the first. What it does on the host is the real model's."""

    def __init__(self, model: StageModel, frames: Frames) -> None:
        self._model, self._outputs = model, model.launch(frames)

    def launch(self, frames: Frames) -> Mapping[str, torch.Tensor]:
        return self._outputs

    def collect(self, frames: Frames, outputs: Arrays) -> Sequence[Made]:
        return self._model.collect(frames, outputs)


REPLAYING: dict[str, StageModel] = {}
"""By the name of the stage's first feature set."""


@dataclass(frozen=True)
class LeftOut(Stage):
    stage: Stage

    @property
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        return self.stage.feature_sets

    def frames(self, span: Span) -> np.ndarray:
        return self.stage.frames(span)

    def enough_pixels(self, size: Size) -> Size | None:
        return self.stage.enough_pixels(size)

    def expected_bytes(self, kind: str, frame_count: int) -> int:
        return self.stage.expected_bytes(kind, frame_count)

    def load(self, device: torch.device, stall_seconds: float) -> StageModel:
        return REPLAYING[self.feature_sets[0].name]

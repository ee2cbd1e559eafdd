"""A tracker as a stage: which one, what identifies it, and the frames that it follows points through."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

from tats.errors import TatsError
from tats.extract.sampling import Span
from tats.extract.settings import Settings
from tats.extract.stage import Stage, StageModel
from tats.extract.trackers.external import describe_external
from tats.extract.video.planes import Size
from tats.sources.clips import printable
from tats.store.layout import TRACKER_VERSION, FeatureSet

if TYPE_CHECKING:
    import torch

VERSION = 2
"""Of the built-in tracker, and of the flow that is cached with any. Raise it with a change that moves either."""
BUILT_IN = ("flow", "flow-fast")
_MOST_STEPS = {"flow": 63, "flow-fast": 42, "npz": 63}
"""So that a clip's cost stops growing with its length."""
_MOST_EXTERNAL_STEPS = 199
_ENOUGH_PIXELS = (256, 256)


@dataclass(frozen=True)
class TrackerStage(Stage):
    settings: Settings
    features: FeatureSet
    canvas: Size | None = None
    """The size of the frames that an external tracker takes."""

    @property
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        return (self.features,)

    def frames(self, span: Span) -> np.ndarray:
        ways = span.tracked(self.settings.frames, _MOST_STEPS.get(self.settings.tracker, _MOST_EXTERNAL_STEPS))
        return last_steps(ways) if self.settings.tracker == "npz" else ways

    def enough_pixels(self, size: Size) -> Size | None:
        return self.canvas or _ENOUGH_PIXELS

    def expected_bytes(self, kind: str, frame_count: int) -> int:
        return self.settings.frames * self.settings.grid**2 * 60 + 60_000  # Typical of real tracks.

    def load(self, device: torch.device, stall_seconds: float) -> StageModel:
        from tats.extract.trackers import model

        if self.canvas:
            return model.ExternalTracks(self, device, stall_seconds)
        return model.ImportedTracks(self) if self.settings.tracker == "npz" else model.BuiltInTracks(self)


def last_steps(ways: np.ndarray) -> np.ndarray:
    """[..., 2]: the ends of the step by which each of `ways` [..., n + 1] arrives."""
    before = np.where(ways < ways[..., -1:], ways, ways[..., :1]).max(axis=-1)
    return np.stack([before, ways[..., -1]], axis=-1)


def tracker_stage(settings: Settings) -> TrackerStage:
    """Also checks, before any work, that the tracker can be loaded."""
    name, folder, canvas = settings.tracker, settings.tracker_dir, None
    identity = {"tracker": name, TRACKER_VERSION: VERSION, **settings.frame_choice, "grid": settings.grid}
    origin: dict[str, str] = {}
    if name == "npz":
        if not folder or not os.path.isdir(folder):
            raise TatsError(f"--tracker npz needs --tracker-dir, a folder with ID.npz for each clip; got {folder}.")
        identity["tracks_folder"], origin["tracks_path"] = (
            settings.tracks_folder or os.path.basename(folder),
            printable(folder),
        )
    elif name not in BUILT_IN:
        identity["tracker_sha256"], canvas = describe_external(name, folder, others=[*BUILT_IN, "npz"])
    return TrackerStage(settings, FeatureSet("tracks", identity, origin), canvas)

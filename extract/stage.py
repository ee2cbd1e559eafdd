"""What the engine asks of each thing that it computes: a tracker, an encoder, DETR.

A stage is a small record that travels to readers and Dask's workers, so making one must not import torch.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tats.errors import VideoError
from tats.extract.sampling import Span
from tats.extract.video.planes import Size
from tats.sources.clips import ClipSource
from tats.store.arrays import Arrays
from tats.store.layout import FeatureSet
from tats.store.segment import Entry

if TYPE_CHECKING:
    import numpy as np
    import torch

    from tats.extract.frames import Frames

Made = Mapping[str, Entry] | VideoError
"""One clip's arrays and index columns by kind of feature, or why it has none."""


class Stage(ABC):
    @property
    @abstractmethod
    def feature_sets(self) -> tuple[FeatureSet, ...]:
        """What it makes. Their settings are its identity."""

    @abstractmethod
    def frames(self, span: Span) -> np.ndarray:
        """The frames that it wants of a clip, in any order and shape. A frame is decoded and sent only once."""

    def enough_pixels(self, size: Size) -> Size | None:
        """A size at which it loses nothing. Readers shrink much larger frames to it, rather than send them whole."""
        return None

    @abstractmethod
    def expected_bytes(self, kind: str, frame_count: int) -> int: ...

    @abstractmethod
    def load(self, device: torch.device, stall_seconds: float) -> StageModel: ...


class StageModel(ABC):
    """A stage on its device. Several threads call it at once."""

    @abstractmethod
    def launch(self, frames: Frames) -> Mapping[str, torch.Tensor]:
        """Queues the work for a batch of clips, and never waits for the device."""

    @abstractmethod
    def collect(self, frames: Frames, outputs: Arrays) -> Sequence[Made]:
        """For each clip, from what `launch` returned once that has reached the host."""

    def interrupt(self) -> None:  # noqa: B027
        """Ends whatever it runs outside this process. May be called from any thread."""


@dataclass(frozen=True)
class ClipJob:
    """A clip to extract, with the generation to write for each feature set that it lacks, by the set's name."""

    source: ClipSource
    generations: Mapping[str, int]


@dataclass(frozen=True)
class Extracted:
    job: ClipJob
    error: str | None = None
    entries: Mapping[str, Entry] = field(default_factory=dict)
    """By the feature set's name."""
    loss: str | None = None
    """What damage to its video has cost it."""


def feature_sets_of(stages: Sequence[Stage]) -> tuple[FeatureSet, ...]:
    return tuple(features for stage in stages for features in stage.feature_sets)


def by_video(clips: Iterable[ClipJob]) -> list[list[ClipJob]]:
    videos = defaultdict(list)
    for clip in clips:
        videos[clip.source.path, clip.source.fps].append(clip)
    return list(videos.values())

"""What training, evaluation and prediction need of a few-shot model.

A clip's embedding is a row of streams, each a few unit vectors. Clips are compared stream by stream.

Shapes: B clips, E episodes, Q queries, S support clips, W classes, T frames, M streams.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from tats.hardware import autocast, fast_dtype
from tats.store import Clip, FeatureSet
from tats.train.metric import bi_mhm
from tats.train.selection import select_points, steady_rng
from tats.train.settings import PointSettings
from tats.train.tokens import Tensors


@dataclass(frozen=True)
class TokenShape:
    frames: int
    patches: int
    channels: int

    @classmethod
    def of(cls, tokens: FeatureSet) -> "TokenShape":
        settings = tokens.settings
        return cls(settings["frames"], (settings["image_size"] // settings["patch_size"]) ** 2, settings["channels"])


def compute_dtype(device: torch.device) -> torch.dtype:
    return torch.float32 if device.type == "mps" else fast_dtype(device)


class FewShotModel(nn.Module, ABC):
    points: PointSettings
    stream_shapes: Sequence[tuple[int, int]]
    """(vectors, width) of each stream."""
    cpu_clips: int
    """How many clips' activations fit a CPU's cache. A whole episode at once takes twice as long."""
    compares_supports: bool
    """Whether scoring needs the support clips' similarities to each other."""
    trust_levels = 1
    """How many ways there are to weigh what was learnt. Validation tries each with `set_trust`."""

    @property
    def embedding_width(self) -> int:
        return sum(vectors * width for vectors, width in self.stream_shapes)

    @abstractmethod
    def prepare(self, clip: Clip, rng: np.random.Generator, *, augment: bool) -> Tensors:
        """The CPU's share of one clip. Called from several threads."""

    @abstractmethod
    def forward(self, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """What episodes train: unit frame vectors [B, T, width], and logits [B, training classes]."""

    @abstractmethod
    def embed(self, batch: Any) -> torch.Tensor:
        """float32 [B, all streams]: all that scoring needs, so a clip is embedded once however often it is drawn."""

    @abstractmethod
    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        """[E, Q, W] from what `combine` returns and the classes [S]. Queries never affect each other."""

    @abstractmethod
    def learning_rate_factor(self, fraction_done: float) -> float: ...

    def calibrate(self, clips: Iterable[Clip]) -> None:
        """Fits whatever needs no gradients, from a sample of training clips."""

    def point_weights(self, clip: Clip) -> np.ndarray:
        """[P]: how much each of the clip's tracks counts in its embedding; 0 for those left out."""
        weights = np.zeros(len(clip.birth))
        weights[select_points(clip, self.points, steady_rng(clip))] = 1
        return weights

    def likeness(self, similarities: torch.Tensor) -> torch.Tensor:
        """Merges the streams [..., M] where there is no support set to weigh them by."""
        return similarities.mean(dim=-1)

    def set_trust(self, level: int) -> None: ...

    def similarities(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """[E, A, B, M], at most 1, from embeddings [E, A, ...] and [E, B, ...]."""
        sizes = [vectors * width for vectors, width in self.stream_shapes]
        streams = zip(first.split(sizes, dim=2), second.split(sizes, dim=2), self.stream_shapes, strict=True)
        return (
            1 - torch.stack([bi_mhm(a.unflatten(2, shape), b.unflatten(2, shape)) for a, b, shape in streams], -1) / 2
        )

    def combine(
        self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Query-support [E, Q, S, M] and support-support [E, S, S, M] similarities, with the streams merged."""
        return across.mean(dim=-1), among.mean(dim=-1)

    def mixed_forward(self, batch: Tensors, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """`forward`, in mixed precision where the device gains by it."""
        parts = []
        for part in batch.split(self.cpu_clips) if device.type == "cpu" else [batch]:
            with autocast(device, compute_dtype(device)):
                parts.append(self(part))
        frames, class_logits = (torch.cat(column).float() for column in zip(*parts, strict=True))
        return frames, class_logits

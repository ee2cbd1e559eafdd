"""What training, evaluation and prediction need of a few-shot model.

A clip's embedding is a row of streams, each a few unit vectors. Clips are compared stream by stream.

Shapes: B clips, E episodes, Q queries, S support clips, W classes, T frames, M streams.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import nn

from tats.checkpoints.encoders import dinov2
from tats.checkpoints.encoders.family import Unrelated
from tats.models.distance import bi_mhm
from tats.models.encoders import PooledEncoder, family
from tats.models.points.playing import AS_FILMED, Playing
from tats.models.points.selection import PointSettings, select_points, steady_rng
from tats.models.points.tokens import Tensors
from tats.runtime.hardware import fast_dtype
from tats.store import Clip, FeatureSet


@dataclass(frozen=True)
class TokenShape:
    frames: int
    patches: int
    channels: int
    unrelated: Unrelated = dinov2.FAMILY.unrelated

    @classmethod
    def of(cls, tokens: FeatureSet) -> "TokenShape":
        settings = tokens.settings
        return cls(
            settings["frames"],
            (settings["image_size"] // settings["patch_size"]) ** 2,
            settings["channels"],
            family(tokens).unrelated,
        )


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
    takes_copies = False
    """Whether `prepare` can play a clip in other ways, which training makes into more classes."""
    encoders: Sequence[PooledEncoder] = ()
    """Whose pooled unit vectors end the embedding."""

    @property
    def embedding_width(self) -> int:
        return sum(vectors * width for vectors, width in self.stream_shapes)

    @abstractmethod
    def prepare(self, clip: Clip, rng: np.random.Generator, *, augment: bool, playing: Playing = AS_FILMED) -> Tensors:
        """The CPU's share of one clip. Called from several threads."""

    @abstractmethod
    def forward(self, batch: Any) -> tuple[torch.Tensor, torch.Tensor]:
        """float32 embeddings [B, all streams], and logits [B, training classes].

        An embedding is all that scoring needs, so a clip is embedded once however often it is drawn.
        """

    @abstractmethod
    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        """[E, Q, W] from query-support [E, Q, S, M] and support-support [E, S, S, M] similarities, and the classes [S].

        Queries never affect each other.
        """

    @abstractmethod
    def learning_rate_factor(self, fraction_done: float) -> float: ...

    def calibrate(self, clips: Callable[[], Iterable[Clip]]) -> None:
        """Fits whatever needs no gradients, from a sample of training clips that it may read more than once."""

    def point_weights(self, clip: Clip) -> np.ndarray:
        """[P]: how much each of the clip's tracks counts in its embedding; 0 for those left out."""
        weights = np.zeros(len(clip.birth))
        weights[select_points(clip, self.points, steady_rng(clip))] = 1
        return weights

    def training_logits(self, queries: torch.Tensor, supports: torch.Tensor) -> list[torch.Tensor]:
        """From embeddings [E, Q, width] and [E, W, shots, width]. Each gives a loss, and the first the answers."""
        (_, way, shot, _), supports = supports.shape, supports.flatten(1, 2)
        similar = self.similarities(torch.cat([supports, queries], dim=1), supports)
        support_class = torch.arange(way, device=supports.device).repeat_interleave(shot)
        return self.head_logits(similar[:, way * shot :], similar[:, : way * shot], support_class)

    def head_logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> list[torch.Tensor]:
        return [self.logits(across, among, support_class)]

    def named(self, of_queries: torch.Tensor, of_supports: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        """What class names add to the logits, from their scores for queries [E, Q, W] and supports [E, S, W]."""
        raise NotImplementedError

    def head_scores(self, logits: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        """Logits [Q, W] of one episode on a fixed scale: 0 for no sign of a class, and about 1 for a clear one."""
        return torch.zeros_like(logits)

    def similarities(self, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        """[E, A, B, M], at most 1, from embeddings [E, A, ...] and [E, B, ...]."""
        sizes = [vectors * width for vectors, width in self.stream_shapes]
        streams = zip(first.split(sizes, dim=2), second.split(sizes, dim=2), self.stream_shapes, strict=True)
        return (
            1 - torch.stack([bi_mhm(a.unflatten(2, shape), b.unflatten(2, shape)) for a, b, shape in streams], -1) / 2
        )

    def likeness(
        self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Both similarities with the streams merged."""
        return across.mean(dim=-1), among.mean(dim=-1)

    def in_parts(self, batch: Tensors, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        """`forward`, for as many clips at a time as suit the device."""
        parts = map(self, batch.split(self.cpu_clips) if device.type == "cpu" else [batch])
        embeddings, class_logits = (torch.cat(column) for column in zip(*parts, strict=True))
        return embeddings, class_logits

    def embed(self, batch: Any) -> torch.Tensor:
        return self.in_parts(batch, batch.live.device)[0]

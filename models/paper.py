"""The model of "Trajectory-aligned Space-time Tokens for Few-shot Action Recognition" (Kumar et al., 2024)."""

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tats.models.block import SpaceTimeBlock, class_head, initialise
from tats.models.distance import episode_logits
from tats.models.model import FewShotModel, TokenShape, compute_dtype
from tats.models.points.playing import AS_FILMED, Playing
from tats.models.points.selection import PointSettings, select_points
from tats.models.points.tokens import Tats, gather, grid_cells, track_cells
from tats.runtime.hardware import autocast
from tats.store import Clip


def paper_rate_factor(fraction_done: float) -> float:
    """The official 50 epochs, scaled: 5 of warm-up, then a tenth from the 20th and again from the 40th."""
    if fraction_done < 0.1:
        return 0.01 + 0.99 * fraction_done / 0.1
    return 1.0 if fraction_done < 0.4 else 0.1 if fraction_done < 0.8 else 0.01


class PaperModel(FewShotModel):
    cpu_clips = 2
    compares_supports = False
    learning_rate_factor = staticmethod(paper_rate_factor)

    def __init__(self, shape: TokenShape, points: PointSettings, classes: int) -> None:
        super().__init__()
        width = shape.channels
        self.points = points
        self.stream_shapes = [(shape.frames, width)]
        self.cell_embedding = nn.Parameter(nn.init.normal_(torch.empty(shape.patches, width), std=0.02))
        self.frame_embedding = nn.Parameter(nn.init.normal_(torch.empty(shape.frames, 1, width), std=0.02))
        self.block = SpaceTimeBlock(width, heads=8, hidden=4 * width)
        self.head = class_head(width, classes)
        self.apply(initialise)

    def prepare(self, clip: Clip, rng: np.random.Generator, *, augment: bool, playing: Playing = AS_FILMED) -> Tats:
        if not self.points.points:
            return gather(clip, *grid_cells(clip))
        return gather(clip, *track_cells(clip, select_points(clip, self.points, rng), self.points.points))

    def forward(self, batch: Tats) -> tuple[torch.Tensor, torch.Tensor]:
        with autocast(batch.live.device, compute_dtype(batch.live.device)):
            tokens = batch.tokens() + functional.embedding(batch.cells, self.cell_embedding) + self.frame_embedding
            tokens, cls = self.block(tokens, batch.live)
            # Unborn points are zero, and the mean's divisor is lost in the normalisation.
            return functional.normalize(tokens.float().sum(dim=2), dim=-1).flatten(1), self.head(cls).float()

    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        return episode_logits(2 * (1 - across[..., 0]), support_class, frames=self.stream_shapes[0][0])

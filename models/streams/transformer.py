"""The default recipe's masked space-time transformer, over the TATs and their motion.

Shapes: B clips, T frames, N point slots, D channels.
"""

import torch
from torch import nn
from torch.nn import functional

from tats.models.block import SpaceTimeBlock, class_head, initialise
from tats.models.model import TokenShape
from tats.models.points.motion import POINT_FEATURES, point_features
from tats.models.streams.stream import Evidence, pooled

NARROWEST = 64
_CLIPS_FOR_FULL_WIDTH = 20_000


def width_for(training_clips: int, channels: int) -> int:
    """Capacity follows the data: from 64 for a few hundred clips up to the paper's, which is the tokens' own."""
    share = min(1.0, training_clips / _CLIPS_FOR_FULL_WIDTH)
    return NARROWEST * max(1, round(share * channels / NARROWEST))


class Transformer(nn.Module):
    def __init__(self, shape: TokenShape, width: int, classes: int) -> None:
        super().__init__()
        narrow = width == NARROWEST
        self.look = nn.Linear(shape.channels, width)
        self.frame_embedding = nn.Parameter(torch.zeros(shape.frames, 1, width))
        self.block = SpaceTimeBlock(width, heads=2 if narrow else 8, hidden=(2 if narrow else 4) * width)
        self.head = class_head(width, classes)
        self.apply(initialise)
        self.move = nn.Sequential(nn.Linear(POINT_FEATURES, width), nn.GELU(), nn.Linear(width, width))

    def forward(self, seen: Evidence) -> tuple[torch.Tensor, torch.Tensor]:
        """Unit frame vectors [B, T, width], and logits [B, training classes]."""
        batch = seen.batch
        looks = self.look(seen.tats)
        inputs = 0.5 * looks + self.move(point_features(batch, seen.motion)) + self.frame_embedding
        outputs, cls = self.block(inputs, batch.live)
        return functional.normalize(pooled(seen.motion.shares.sqrt(), outputs).float(), dim=-1), self.head(cls)

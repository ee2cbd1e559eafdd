"""One divided space-time transformer block that ignores points before their birth.

Shapes: B clips, T frames, N points, D channels.
"""

import torch
from torch import nn
from torch.nn import functional

from tats.runtime.attention import attend


class Attention(nn.Module):
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.norm = nn.LayerNorm(width, eps=1e-6)
        self.qkv = nn.Linear(width, 3 * width)
        self.out = nn.Linear(width, width)

    def forward(self, x: torch.Tensor, keys: torch.Tensor) -> torch.Tensor:
        """x is [sequences, length, D]; keys [sequences, length] says which tokens may be attended to."""
        query, key, value = self.qkv(self.norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        mixed = attend(query, key, value, keys)
        return self.out(mixed.transpose(1, 2).flatten(2))


class SpaceTimeBlock(nn.Module):
    def __init__(self, width: int, heads: int, hidden: int) -> None:
        super().__init__()
        self.cls = nn.Parameter(torch.randn(width) * 0.02)
        self.time = Attention(width, heads)
        self.after_time = nn.Linear(width, width)
        self.space = Attention(width, heads)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width, eps=1e-6), nn.Linear(width, hidden), nn.GELU(), nn.Linear(hidden, width)
        )
        self.norm = nn.LayerNorm(width, eps=1e-6)

    def forward(self, x: torch.Tensor, live: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        """Tokens [B, T, N, D], zero where not live, and the CLS token [B, D]."""
        clips, frames, points, _ = x.shape
        x = x.masked_fill(~live[..., None], 0)

        # A slot that is never live attends to itself, since attention over no keys is undefined.
        keys = (live | ~live.any(dim=1, keepdim=True)).transpose(1, 2).flatten(0, 1)
        along_track = self.after_time(self.time(x.transpose(1, 2).flatten(0, 1), keys))
        x = x + along_track.unflatten(0, (clips, points)).transpose(1, 2)

        with_cls = torch.cat([self.cls.expand(clips, frames, 1, -1), x], dim=2).flatten(0, 1)
        keys = functional.pad(live, (1, 0), value=True).flatten(0, 1)
        within_frame = self.space(with_cls, keys).unflatten(0, (clips, frames))
        x, cls = x + within_frame[:, :, 1:], self.cls + within_frame[:, :, 0].mean(dim=1)

        x, cls = self.norm(x + self.mlp(x)), self.norm(cls + self.mlp(cls))
        return x.masked_fill(~live[..., None], 0), cls


def class_head(width: int, classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.Tanh(), nn.Linear(width, classes))


def initialise(module: nn.Module) -> None:
    if isinstance(module, nn.Linear):
        nn.init.normal_(module.weight, std=0.02)
        nn.init.zeros_(module.bias)

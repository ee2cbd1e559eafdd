"""What a stream is, and what it may be made from.

Shapes: B clips, T frames, P patches, N point slots, D channels.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import torch
from torch.nn import functional

from tats.models.points.histograms import bins, elevation_bins, histogram, length, log_bins
from tats.models.points.motion import Motion, MovingTats, Region, describe_motion
from tats.models.streams.actor import ActorModel

FLOW_ELEVATIONS = 11
_LIKENESS_SHARPNESS, _UNTRACKED_SHARE = 1.5, 0.004


def unit(vectors: torch.Tensor, floor: float = 1e-3) -> torch.Tensor:
    """The floor keeps the rounding noise of a still clip from becoming a unit vector."""
    return functional.normalize(vectors, dim=-1, eps=floor)


def pooled(weights: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return (weights[..., None, :] @ tokens)[..., 0, :]


@dataclass(frozen=True)
class Evidence:
    """Works out what several streams need once, and only if one asks."""

    batch: MovingTats
    actors: ActorModel | None = None
    """What training has learnt of how actors look."""

    @cached_property
    def motion(self) -> Motion:
        return describe_motion(self.batch)

    @cached_property
    def flow(self) -> Region:
        return Region.of(self.batch.flow_xy, self.batch.flow, self.batch.flow_weights.sqrt())

    @cached_property
    def flow_by_height(self) -> torch.Tensor:
        """[B, heights * speeds * FLOW_ELEVATIONS], a soft histogram."""
        flow = self.flow
        speed, elevation = log_bins(length(flow.velocity), 0.3, 9, 4), elevation_bins(flow.velocity, FLOW_ELEVATIONS)
        return histogram(flow.weights, bins(flow.level[..., 1], -1.3, 1.3, 4), speed, elevation)

    @cached_property
    def patches(self) -> torch.Tensor:
        """[B, T, P, D]."""
        return self.batch.codes.float().mul_(self.batch.scale[..., None])

    @cached_property
    def tats(self) -> torch.Tensor:
        """[B, T, N, D], the token under each point."""
        cells, (clips, frames, patches, _) = self.batch.cells, self.patches.shape
        rows = cells + patches * torch.arange(clips * frames, device=cells.device).view(clips, frames, 1)
        return functional.embedding(rows, self.patches.flatten(0, 2))

    @cached_property
    def background(self) -> torch.Tensor:
        """[B, 1, D], the mean token."""
        return self.patches.mean(dim=(1, 2))[:, None]

    def on_patches(self, weights: torch.Tensor, cells: torch.Tensor) -> torch.Tensor:
        """[B, T, P] from the points' weights [B, T, N]. Pooling by these pools the TATs, without gathering them."""
        return weights.new_zeros(*weights.shape[:2], self.patches.shape[2]).scatter_add(2, cells, weights)

    @cached_property
    def tracked_shares(self) -> torch.Tensor:
        """[B, T, P], each patch's share of the motion."""
        return self.on_patches(self.motion.shares, self.batch.cells)

    @cached_property
    def probe(self) -> torch.Tensor:
        """[B, T, P], the trained probe's logit that a patch shows an actor."""
        assert self.actors
        return self.actors(self.patches)

    @cached_property
    def moving(self) -> torch.Tensor:
        """[B, T, D], the TATs pooled by their share of the motion."""
        return pooled(self.tracked_shares, self.patches)

    @cached_property
    def actor_shares(self) -> torch.Tensor:
        """[B, T, P]. What moves says what the actor looks like, and that finds its still parts too."""
        towards = unit(self.moving.mean(dim=1, keepdim=True) - self.background)
        # The cosine of each patch less the background, without forming those differences.
        axes = torch.cat([towards, self.background], dim=1)
        along, on_background = (self.patches.flatten(1, 2) @ axes.mT).unbind(dim=-1)
        offset, squared = (self.background @ axes.mT).unbind(dim=-1)
        distance = (self.patches.flatten(1, 2).norm(dim=-1) ** 2 - 2 * on_background + squared).clamp_min(1e-3).sqrt()
        likeness = ((along - offset) / distance).view(self.patches.shape[:3])
        likeness = _LIKENESS_SHARPNESS * likeness / (likeness.std(dim=(1, 2), keepdim=True) + 1e-6)
        shares = (likeness.softmax(dim=-1) * (self.tracked_shares + _UNTRACKED_SHARE * self.batch.focus)).sqrt()
        return functional.normalize(shares, p=1, dim=-1)

    @cached_property
    def learnt_shares(self) -> torch.Tensor:
        """[B, T, P], by the probe where there is one."""
        if self.actors is None:
            return self.actor_shares
        return (self.probe + (self.batch.focus + 1e-9).log()).softmax(dim=-1)

    @cached_property
    def actor(self) -> torch.Tensor:
        """[B, T, D]."""
        return pooled(self.learnt_shares, self.patches)

    def softened(self, tokens: torch.Tensor) -> torch.Tensor:
        return tokens @ self.actors.soften if self.actors else tokens


@dataclass(frozen=True)
class Stream:
    """A few vectors of at most unit length for each clip. Sets of them are compared by Bi-MHM."""

    name: str
    describe: Callable[[Evidence], torch.Tensor]
    """Gives [B, vectors, width], or [B, width] for one."""
    version: int = 1
    """Raise it when the values change. The mixer must then be fitted again, and runs migrated."""

    @property
    def key(self) -> str:
        return f"{self.name}/{self.version}"

"""Streams made of the encoder's tokens.

`change` and `trend` are differences between a clip's own tokens, so its background and its light cancel.

Shapes: B clips, T frames, P patches, D channels.
"""

from math import isqrt

import torch
from torch.nn import functional

from tats.models.points.histograms import bins
from tats.models.streams.stream import Evidence, Stream, unit

_LAYOUT_CELLS, _LAYOUT_CHANNELS = 3, 128


def centred(vectors: torch.Tensor) -> torch.Tensor:
    return vectors - vectors.mean(dim=1, keepdim=True)


def scene(seen: Evidence) -> torch.Tensor:
    return unit(seen.batch.cls.mean(dim=1))


def layout(seen: Evidence) -> torch.Tensor:
    """What is where. It is alike only for one view of one place."""
    side = isqrt(seen.patches.shape[2])
    still = seen.patches.mean(dim=1).mT.unflatten(2, (side, side))
    cells = centred(functional.adaptive_avg_pool2d(still, _LAYOUT_CELLS).flatten(2).mT)
    # Summing neighbouring channels keeps cosines near enough for a cue.
    return unit(functional.adaptive_avg_pool1d(cells, _LAYOUT_CHANNELS).flatten(1))


def plain_look(seen: Evidence) -> torch.Tensor:
    return unit(unit(seen.moving.mean(dim=1)) + unit(seen.actor.mean(dim=1)) + scene(seen))


def look(seen: Evidence) -> torch.Tensor:
    """Who acts, and where. Training adds the actor's parts that go down, sideways and up."""
    if not (actors := seen.actors):
        return plain_look(seen)
    batch, moved = seen.batch, seen.motion.elevations
    shares = seen.probe.gather(2, batch.cells).masked_fill(~batch.live, -1e4).softmax(dim=-1) * batch.live
    # The 1 lets the actor's still parts count too.
    weights = (moved / moved.mean((1, 2, 3), keepdim=True).clamp_min(1e-9) + 1) * shares[..., None]
    ways = (seen.on_patches(way.sum(dim=-1), batch.cells).flatten(1) for way in weights.split([2, 1, 2], dim=-1))
    weights = torch.stack([*ways], dim=1)
    parts = (weights @ seen.patches.flatten(1, 2) - weights.sum(dim=2, keepdim=True) * actors.mean) @ actors.whiten
    whole = (plain_look(seen) - actors.usual_look) @ actors.steady
    return unit(torch.cat([unit(whole), unit(parts.flatten(1))], dim=1))


def change(seen: Evidence) -> torch.Tensor:
    """The states that the scene and the actor pass through, in any order."""
    moving, actor = (unit(seen.softened(centred(one))) for one in (seen.moving, seen.actor))
    return unit(torch.cat([unit(centred(seen.batch.cls)), 1.2 * unit(moving + actor)], dim=-1))


def trend(seen: Evidence) -> torch.Tensor:
    """Which way the tokens go with time: the actor's upper and lower half, each track's, and what rises.

    Played backwards, a clip has the opposite vector.
    """
    batch, shares, patches = seen.batch, seen.actor_shares, seen.patches
    side, frames = isqrt(patches.shape[2]), patches.shape[1]
    height = (torch.arange(side**2, device=shares.device) // side + 0.5) / side
    height = height - (shares * height).sum(dim=-1, keepdim=True)
    halves = bins(height / ((shares * height**2).sum(dim=-1, keepdim=True).sqrt() + 0.01), -1, 1, 2) * shares[..., None]
    halves = (halves / (halves.sum(dim=2, keepdim=True) + 1e-3)).mT @ patches  # [B, T, 2, D]
    slope = torch.linspace(-1, 1, frames, device=shares.device) @ seen.softened(halves).flatten(2)

    lasting = seen.motion.shares[:, 1:] * batch.live[:, :-1]
    later, earlier = (seen.on_patches(lasting, cells) for cells in (batch.cells[:, 1:], batch.cells[:, :-1]))
    along = functional.pad(later, (0, 0, 1, 0)) - functional.pad(earlier, (0, 0, 0, 1))
    rising = seen.on_patches(
        seen.motion.elevations[..., :2].sum(-1) - seen.motion.elevations[..., 3:].sum(-1), batch.cells
    )
    weights = centred(torch.stack([along.flatten(1), rising.flatten(1)], dim=-1))
    tracks = unit(seen.softened(weights.mT @ patches.flatten(1, 2)))
    return unit(torch.cat([unit(slope), 0.6 * tracks[:, 0] + 0.5 * tracks[:, 1]], dim=-1))


CUES = (Stream("scene", scene), Stream("layout", layout))
"""These tell the mixer whether clips share a place. No clip is matched by them."""
STREAMS = (Stream("look", look), Stream("change", change), Stream("trend", trend))

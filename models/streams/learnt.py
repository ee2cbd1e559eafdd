"""Streams that need an actor model, which training fits with no labels."""

import torch

from tats.models.streams.stream import Evidence, Stream, unit


def _on_actor(seen: Evidence) -> tuple[torch.Tensor, torch.Tensor]:
    """Each live point's share of its frame's actor [B, T, N], and the patches less an actor's mean [B, T * P, D]."""
    assert seen.actors
    return seen.actors(seen.patches, seen.batch.cells, seen.batch.live), seen.patches.flatten(1, 2) - seen.actors.mean


def actor(seen: Evidence) -> torch.Tensor:
    """The actor's tokens, pooled by whether they move up, sideways or down."""
    assert seen.actors
    (shares, centred), elevations = _on_actor(seen), seen.motion.elevations
    # The 1 lets the actor's still parts count too.
    weights = (elevations / elevations.mean((1, 2, 3), keepdim=True).clamp_min(1e-9) + 1) * shares[..., None]
    on_patches = torch.stack([seen.on_patches(one, seen.batch.cells).flatten(1) for one in weights.unbind(-1)], dim=1)
    return unit((on_patches @ centred @ seen.actors.whiten).flatten(1))


def parts(seen: Evidence) -> torch.Tensor:
    """Which of the main directions of actors' tokens occur together."""
    assert seen.actors
    shares, centred = _on_actor(seen)
    weights = seen.on_patches((shares * seen.motion.shares).sqrt() + shares, seen.batch.cells).flatten(1)
    along = centred @ seen.actors.parts
    together = (along * weights[..., None]).mT @ along
    together = together[:, *torch.triu_indices(*together.shape[1:], device=together.device)]
    return unit(together.sign() * together.abs().sqrt())


STREAMS = (Stream("actor", actor), Stream("parts", parts))

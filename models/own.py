"""A user's own model, as `--recipe module:Class` names it. docs/own-model.md gives the protocol.

Shapes: B clips, E episodes, Q queries, W classes, K shots.
"""

import hashlib
import inspect
from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from tats.errors import TatsError
from tats.models.model import FewShotModel, TokenShape
from tats.models.paper import paper_rate_factor
from tats.models.points.placed import PlacedTats, blank_placed, placed_tats
from tats.models.points.playing import AS_FILMED, Playing
from tats.models.points.selection import PointSettings
from tats.runtime.users_code import named_object
from tats.store import Clip

_PROTOCOL = "docs/own-model.md shows what it needs."


def is_own(recipe: str) -> bool:
    return ":" in recipe


def own_class(recipe: str) -> Any:
    found = named_object("--recipe", recipe)
    if not (isinstance(found, type) and issubclass(found, nn.Module)):
        raise TatsError(f"--recipe {recipe} is not a subclass of torch.nn.Module. {_PROTOCOL}")
    if lacking := [method for method in ("embed", "score") if not callable(getattr(found, method, None))]:
        raise TatsError(f"--recipe {recipe} has no method {' or '.join(lacking)}. {_PROTOCOL}")
    try:
        inspect.signature(found).bind(channels=0, frames=0)
    except TypeError as error:
        raise TatsError(f"--recipe {recipe} cannot be made from (channels, frames): {error}. {_PROTOCOL}") from error
    return found


def code_sha256(found: type) -> str:
    """Of the file that defines the class. A notebook's has none."""
    file = Path(getattr(inspect.getmodule(found), "__file__", None) or "")
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


class OwnModel(FewShotModel):
    """Sees whole episodes, where ours compare clips in pairs, so that it may attend across a support set."""

    cpu_clips = 1 << 30  # Parts of an episode would change what batch normalisation sees.
    compares_supports = False
    learning_rate_factor = staticmethod(paper_rate_factor)

    def __init__(self, recipe: str, shape: TokenShape, points: PointSettings) -> None:
        super().__init__()
        self.recipe, self.points = recipe, points
        self.module = own_class(recipe)(channels=shape.channels, frames=shape.frames).eval()
        with torch.no_grad():
            blank = blank_placed(3, shape.frames, points.points or shape.patches, shape.channels)
            self._clip_shape: Sequence[int] = getattr(self.module.embed(blank.as_dict()), "shape", ())[1:]
            self.stream_shapes = [(1, prod(self._clip_shape))]
            rows = self(blank)[0]
            self.scores(rows[None], rows[None, :2, None])

    def prepare(
        self, clip: Clip, rng: np.random.Generator, *, augment: bool, playing: Playing = AS_FILMED
    ) -> PlacedTats:
        return placed_tats(clip, self.points, rng)

    def forward(self, batch: PlacedTats) -> tuple[torch.Tensor, torch.Tensor]:
        clips = len(batch.live)
        embedded = self._checked("embed", self.module.embed(batch.as_dict()), "clips, ...", clips, *self._clip_shape)
        return embedded.reshape(clips, -1), embedded.new_zeros(clips, 0)

    def scores(self, queries: torch.Tensor, supports: torch.Tensor) -> torch.Tensor:
        """Logits [E, Q, W] from embeddings [E, Q, width] and [E, W, K, width]."""
        logits = self.module.score(*(rows.reshape(*rows.shape[:-1], *self._clip_shape) for rows in (queries, supports)))
        return self._checked("score", logits, "episodes, queries, way", *queries.shape[:2], supports.shape[1])

    def training_logits(self, queries: torch.Tensor, supports: torch.Tensor) -> list[torch.Tensor]:
        return [self.scores(queries, supports)]

    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        raise NotImplementedError("it has no similarities of pairs; use `scores`")

    def _checked(self, method: str, answer: object, axes: str, *shape: int) -> torch.Tensor:
        if isinstance(answer, torch.Tensor) and answer.shape == shape:
            return answer.float()
        given = list(answer.shape) if isinstance(answer, torch.Tensor) else f"a {type(answer).__name__}"
        raise TatsError(f"{method} of {self.recipe} returned {given}. Return a tensor [{axes}], here {list(shape)}.")

"""Free extra classes: a class played backwards, mirrored or faster is another class."""

from dataclasses import dataclass

import numpy as np

from tats.models.points.playing import AS_FILMED, BACKWARDS, FASTER, MIRRORED, Playing
from tats.train.data.episodes import Episodes

_COPIED_CLASSES = (0, 0, 1, 2)


@dataclass(frozen=True)
class TrainingEpisode:
    """One training episode: the support clips class by class, then the queries likewise."""

    clips: np.ndarray
    """Positions in the pool."""
    playings: list[Playing]
    copied: list[bool]
    """Whether each clip stands for an extra class."""
    way: int


def with_copies(drawn: Episodes, rng: np.random.Generator, *, copies: bool, reversible: bool) -> TrainingEpisode:
    """Where classes are `reversible`, half the clips play backwards and keep their class."""
    support, query = drawn.support[0], drawn.query[0]
    kinds = [MIRRORED, FASTER] if reversible else [BACKWARDS, BACKWARDS, MIRRORED, FASTER]
    added = [kinds[kind] for kind in rng.integers(len(kinds), size=rng.choice(_COPIED_CLASSES) * copies)]
    originals = [*range(len(support)), *range(len(added))]
    of_class = [AS_FILMED] * len(support) + added
    playings = [one for clips in (support, query) for one in of_class for _ in range(clips.shape[1])]
    copied = [one != AS_FILMED for one in playings]
    if reversible:
        playings = [Playing(bool(rng.random() < 0.5), one.mirrored, one.speed) for one in playings]
    return TrainingEpisode(
        np.concatenate([support[originals].ravel(), query[originals].ravel()]), playings, copied, len(originals)
    )

"""Seeded N-way K-shot episodes.

Shapes: E episodes, W classes in each, K shots, Q queries per class.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tats.errors import TatsError, some
from tats.store import Store
from tats.train.settings import USUAL_WAY, EpisodeShape
from tats.train.splits import clip_contents


@dataclass(frozen=True)
class Pool:
    """The clips of some classes, class by class."""

    classes: list[str]
    ids: list[str]
    sizes: np.ndarray
    groups: np.ndarray
    """A number for each clip. No query meets a support clip that has its number."""

    @property
    def class_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.classes)), self.sizes)


@dataclass(frozen=True)
class Episodes:
    """Positions in a pool."""

    classes: np.ndarray  # [E, W]
    support: np.ndarray  # [E, W, K]
    query: np.ndarray  # [E, W, Q]


def make_pool(store: Store, classes: Sequence[str], *, by_group: bool = False) -> Pool:
    contents = clip_contents(store)
    groups = store.column("group") if by_group else [None] * len(store)
    if by_group and not any(groups):
        raise TatsError(f"{store.location} has no groups. Extract from a list with a group column.")
    members = defaultdict(list)
    for position, label in enumerate(store.labels):
        members[label].append(position)
    positions = [position for label in classes for position in members[label]]
    keys = [f"group {groups[position]}" if groups[position] else contents[position] for position in positions]
    return Pool(
        classes=list(classes),
        ids=[store.ids[position] for position in positions],
        sizes=np.array([len(members[label]) for label in classes], np.int64),
        groups=np.unique(keys, return_inverse=True)[1],
    )


def fit_shape(store: Store, pool: Pool, split: str, way: int | None, shot: int, queries: int) -> EpisodeShape:
    """Checks the classes' sizes. Queries, and a way that was not given, shrink to fit."""
    count = len(pool.classes)
    shape = EpisodeShape(way=max(2, min(USUAL_WAY, count)) if way is None else way, shot=shot)
    if count < shape.way:
        raise TatsError(
            f"{shape.way}-way episodes need {shape.way} classes, and the split {split!r} of {store.location} "
            f"has {count}{f' ({some(pool.classes)})' if count else ''}. Lower --way, or choose other classes "
            "with --splits (or, in eval, --split all)."
        )
    listed = Counter(store.listed["label"].to_pylist())
    small = [
        f"{label!r} has {size}" + (f" ({listed[label] - size} more not extracted)" if listed[label] > size else "")
        for label, size in zip(pool.classes, pool.sizes.tolist(), strict=True)
        if size <= shot
    ]
    if small and store.pending:
        raise TatsError(
            f"{store.pending} clips of {store.location} are not extracted yet, which leaves classes too small: "
            f"{some(small, 2)}. Run the extraction again to finish it."
        )
    if small:
        raise TatsError(
            f"{shot}-shot episodes need {shot + 1} clips of each class, and in the split {split!r} of "
            f"{store.location} {some(small)}. Add clips, lower --shot, or leave the class out with --splits."
        )
    return EpisodeShape(way=shape.way, shot=shot, queries=min(queries, int(pool.sizes.min()) - shot))


def draw_episodes(pool: Pool, shape: EpisodeShape, count: int, rng: np.random.Generator) -> Episodes:
    """Distinct classes, distinct clips, and no support clip from the group of any query."""
    classes = np.zeros((count, shape.way), np.int64)
    clips = np.zeros((count, shape.way, shape.queries + shape.shot), np.int64)
    todo = np.arange(count)
    for _ in range(500):
        classes[todo] = rng.random((len(todo), len(pool.classes))).argsort(axis=1)[:, : shape.way]
        clips[todo], stuck = _draw_clips(pool, classes[todo], shape, rng)
        if stuck.all() and len(todo) >= 1000:
            break
        todo = todo[stuck]
        if not len(todo):
            return Episodes(classes, clips[..., shape.queries :], clips[..., : shape.queries])
    raise TatsError(
        f"The classes have too few groups, or distinct videos, to keep {shape.shot} support clips of each apart "
        "from every query. Lower --shot or --way, or add clips."
    )


def _draw_clips(
    pool: Pool, classes: np.ndarray, shape: EpisodeShape, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Queries then supports [E, W, Q + K], one place at a time, and which episodes found no clip for a place."""
    sizes, starts = pool.sizes[classes], (np.cumsum(pool.sizes) - pool.sizes)[classes]
    clips = np.zeros((*classes.shape, shape.queries + shape.shot), np.int64)
    stuck = np.zeros(len(classes), bool)
    for place in range(clips.shape[2]):
        query_groups = pool.groups[clips[..., : shape.queries]].reshape(len(classes), -1)
        episode, slot = np.nonzero(np.broadcast_to(~stuck[:, None], classes.shape))
        for _ in range(30 * (place + 3)):
            drawn = starts[episode, slot] + rng.integers(sizes[episode, slot])
            clips[episode, slot, place] = drawn
            clash = (clips[episode, slot, :place] == drawn[:, None]).any(axis=1)
            if place >= shape.queries:
                clash |= (query_groups[episode] == pool.groups[drawn][:, None]).any(axis=1)
            episode, slot = episode[clash], slot[clash]
            if not len(episode):
                break
        stuck[episode] = True
    return clips, stuck

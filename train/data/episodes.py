"""Seeded N-way K-shot episodes, in which no query meets a support clip of the same footage.

Shapes: E episodes, W classes in each, K shots, Q queries per class.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from tats.errors import TatsError, some
from tats.sources.origins import Origins
from tats.store import Store
from tats.train.data.footage import origins_of
from tats.train.settings import USUAL_WAY, EpisodeShape

MOST_DRAWN_CLIPS = 20_000_000
_EPISODES_AT_ONCE, _NUMBERS_AT_ONCE = 10_000, 4_000_000
_ATTEMPTS, _ATTEMPTS_WITH_SAME_CLASSES = 500, 40
_SIDES = 251
"""Groups are sent to the queries or the supports by their number modulo this."""
_TRIAL_EPISODES = 20


@dataclass(frozen=True)
class Pool:
    """The clips of some classes, class by class."""

    classes: list[str]
    ids: list[str]
    sizes: np.ndarray
    origins: Origins

    @property
    def class_of(self) -> np.ndarray:
        return np.repeat(np.arange(len(self.classes)), self.sizes)

    @property
    def has_groups(self) -> bool:
        return bool((self.origins.group >= 0).any())


@dataclass(frozen=True)
class Episodes:
    """Positions in a pool."""

    classes: np.ndarray  # [E, W]
    support: np.ndarray  # [E, W, K]
    query: np.ndarray  # [E, W, Q]

    @property
    def clips(self) -> np.ndarray:
        """[E, W * (K + Q)]: the support clips class by class, then the queries likewise."""
        return np.concatenate([part.reshape(len(part), -1) for part in (self.support, self.query)], axis=1)


def make_pool(store: Store, classes: Sequence[str], *, by_group: bool | None = None) -> Pool:
    members = defaultdict(list)
    for position, label in enumerate(store.labels):
        members[label].append(position)
    positions = [position for label in classes for position in members[label]]
    return Pool(
        classes=list(classes),
        ids=[store.ids[position] for position in positions],
        sizes=np.array([len(members[label]) for label in classes], np.int64),
        origins=origins_of(store, by_group)[positions],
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
    if alike := [label for number, label in enumerate(pool.classes) if not _has_clips_apart(pool, number, shot)]:
        raise TatsError(
            f"In the split {split!r} of {store.location}, no clip of {some(map(repr, alike))} has {shot} others "
            f"of its class from other footage. {_remedy(pool)}"
        )
    for larger in (replace(shape, queries=n) for n in range(min(queries, int(pool.sizes.min()) - shot), 1, -1)):
        with suppress(TatsError):
            draw_episodes(pool, larger, _TRIAL_EPISODES, np.random.default_rng(0))
            return larger
    draw_episodes(pool, shape, _TRIAL_EPISODES, np.random.default_rng(0))
    return shape


def _has_clips_apart(pool: Pool, number: int, shot: int) -> bool:
    """A class without would never be drawn, and so be left out unannounced."""
    clips = pool.sizes[:number].sum() + np.arange(pool.sizes[number])
    return any((~pool.origins.shared(clip, clips)).sum() >= shot for clip in clips)


def _remedy(pool: Pool) -> str:
    same = "Copies, overlapping windows and clips of one group" if pool.has_groups else "Copies and overlapping windows"
    ignore = ", or let groups meet with --no-by-group" if pool.has_groups else ""
    return f"{same} never test each other. Lower --shot or --way, add clips{ignore}."


def draw_episodes(pool: Pool, shape: EpisodeShape, count: int, rng: np.random.Generator) -> Episodes:
    """Distinct classes and distinct clips."""
    if (total := count * shape.way * (shape.shot + shape.queries)) > MOST_DRAWN_CLIPS:
        raise TatsError(
            f"{count} episodes of this size would draw {total:,} clips, and the limit is {MOST_DRAWN_CLIPS:,}. "
            "Lower --episodes."
        )
    size = max(1, min(_EPISODES_AT_ONCE, _NUMBERS_AT_ONCE // max(len(pool.classes), shape.way**2 * shape.queries)))
    parts = [_draw(pool, shape, min(size, count - done), rng) for done in range(0, count, size)]
    classes, clips = (np.concatenate(column) for column in zip(*parts, strict=True))
    return Episodes(classes, clips[..., shape.queries :], clips[..., : shape.queries])


def training_episode(pool: Pool, shape: EpisodeShape, seed: tuple[int, ...]) -> tuple[Episodes, np.random.Generator]:
    """The one episode of a (seed, step, rank), and the generator for whatever else that step draws."""
    rng = np.random.default_rng(seed)
    return draw_episodes(pool, shape, 1, rng), rng


def _draw(pool: Pool, shape: EpisodeShape, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    classes = np.zeros((count, shape.way), np.int64)
    clips = np.zeros((count, shape.way, shape.queries + shape.shot), np.int64)
    todo = np.arange(count)
    for attempt in range(_ATTEMPTS):
        if attempt == 0 or attempt >= _ATTEMPTS_WITH_SAME_CLASSES:  # Not sooner, or awkward classes would be rare.
            classes[todo] = rng.random((len(todo), len(pool.classes))).argsort(axis=1)[:, : shape.way]
        # With few groups, free queries soon use them all up. So every other attempt keeps some back.
        kept_back = rng.random((len(todo), _SIDES)) < rng.random((len(todo), 1)) if attempt % 2 else None
        clips[todo], stuck = _draw_clips(pool, classes[todo], shape, rng, kept_back)
        if stuck.all() and len(todo) >= 1000 and attempt % 2:
            break
        todo = todo[stuck]
        if not len(todo):
            return classes, clips
    raise TatsError(
        f"The classes have too few groups, or distinct videos, to keep {shape.shot} support clips of each apart "
        f"from every query. {_remedy(pool)}"
    )


def _draw_clips(
    pool: Pool, classes: np.ndarray, shape: EpisodeShape, rng: np.random.Generator, kept_back: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Queries then supports [E, W, Q + K], one place at a time, and which episodes found no clip for a place.

    No query comes from a group, or an ungrouped video, that is `kept_back` [E, sides].
    """
    sizes, starts = pool.sizes[classes], (np.cumsum(pool.sizes) - pool.sizes)[classes]
    clips = np.zeros((*classes.shape, shape.queries + shape.shot), np.int64)
    stuck, origins = np.zeros(len(classes), bool), pool.origins
    for place in range(clips.shape[2]):
        queries = clips[..., : shape.queries].reshape(len(classes), -1)
        episode, slot = np.nonzero(np.broadcast_to(~stuck[:, None], classes.shape))
        for _ in range(30 * (place + 3)):
            drawn = starts[episode, slot] + rng.integers(sizes[episode, slot])
            clips[episode, slot, place] = drawn
            clash = (clips[episode, slot, :place] == drawn[:, None]).any(axis=1)
            if place >= shape.queries:
                clash |= origins.shared(queries[episode], drawn[:, None]).any(axis=1)
            elif kept_back is not None:
                clash |= kept_back[episode, origins.family(drawn) % _SIDES]
            episode, slot = episode[clash], slot[clash]
            if not len(episode):
                break
        stuck[episode] = True
    return clips, stuck

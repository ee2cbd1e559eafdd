"""DETR's people in any frame of a clip. A row is (identity, score, centre x, centre y, width, height)."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from scipy.optimize import linear_sum_assignment

from tats.pictures.footage import path_frames
from tats.store import Clip, Queries, QueryStore, Store, layout

_LEAST_PERSON = 0.5
_FOLLOWED_BONUS = 0.5
"""In box sides."""


def first_queries(store: Store, features: Sequence[str]) -> QueryStore | None:
    """Of several sets, the first that matches."""
    sets = layout.matching_queries(layout.feature_sets(store.files), features)
    return QueryStore(store.files, sets[0]) if sets else None


def people_in(clip: Clip, store: Store, queries: QueryStore | None) -> list[list[list[float]]] | None:
    """The rows at each position of the paths, or None if DETR has not seen this clip.

    An identity is a chain of matched queries within a window. They count from 1 as they appear.
    """
    if queries is None or clip.id not in queries.windows:
        return None
    names = queries.windows[clip.id]
    if queries.fact(names[0], "footage") != store.fact(clip.id, "footage"):
        return None
    starts = clip.frame_indices[0] + np.cumsum([0, *(queries.fact(name, "frame_count") for name in names[:-1])])
    read, steps = lru_cache(maxsize=1)(queries.__getitem__), []
    identities: dict[tuple[str, int], int] = {}
    for frame in path_frames(clip):
        name = names[np.searchsorted(starts, frame, side="right") - 1]
        steps.append(
            [
                [identities.setdefault((name, chain), len(identities) + 1), *row.astype(float).round(4).tolist()]
                for chain, row in people_at(read(name), frame).items()
            ]
        )
    return steps


def people_at(window: Queries, frame: int) -> dict[int, np.ndarray]:
    """Score and box by chain. Those of the nearest key frame, moved along the line to the one on the other side.

    After the last key frame they keep their speed.
    """
    keys = window.frame_indices
    before = int(np.clip(np.searchsorted(keys, frame) - 1, 0, max(len(keys) - 2, 0)))
    after = min(before + 1, len(keys) - 1)
    near, far = (before, after) if frame - keys[before] <= keys[after] - frame else (after, before)
    here, there = (np.flatnonzero(window.person[key] >= _LEAST_PERSON) for key in (near, far))
    boxes, others = window.boxes[near, here], window.boxes[far, there]
    if near != far:
        following = window.following[before]
        followed = (following if near == before else np.argsort(following))[here, None] == there
        # A person may pass to a query that was not matched with theirs, and is then known by being close.
        distances = np.linalg.norm(boxes[:, None, :2] - others[:, :2], axis=-1) / (boxes[:, 2:].max(1)[:, None] + 1e-6)
        share = (frame - keys[near]) / (keys[far] - keys[near])
        for one, other in zip(*linear_sum_assignment(distances - _FOLLOWED_BONUS * followed), strict=True):
            if followed[one, other] or distances[one, other] < 1:
                boxes[one] += share * (others[other] - boxes[one])
    chains = np.arange(window.person.shape[1])
    for matches in window.following[:near]:
        chains = matches[chains]
    rows = np.column_stack([window.person[near, here], boxes[:, :2], boxes[:, 2:].clip(0)])
    return dict(zip(np.argsort(chains)[here].tolist(), rows, strict=True))

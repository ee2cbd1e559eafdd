"""Follows each person through a window along DETR's matched queries. Needs no training.

Shapes: F key frames, K candidates in each, D channels. Boxes are centres and sizes in fractions of the frame.
"""

from dataclasses import dataclass

import numpy as np
import torch

from tats.stad.detr.set_loss import overlaps
from tats.stad.tubes.tube import interpolated
from tats.store import Queries

MOST_ACTORS = 10
_CANDIDATES = 16
_MATCH_BONUS, _OVERLAP_BONUS = 0.5, 3.0
_SAME_PERSON_OVERLAP = 0.6
_LEAST_PRESENCE = 0.1
_LOST_BELOW = 0.3
"""Of an actor's best score. Its box is interpolated through such frames."""


@dataclass(frozen=True)
class Actor:
    boxes: np.ndarray
    """[F, 4]."""
    presence: np.ndarray
    """[F], COCO's probability of a person."""
    queries: np.ndarray
    """[F, D]."""


def box_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return overlaps(torch.tensor(first), torch.tensor(second))[0].numpy()


def find_actors(window: Queries) -> list[Actor]:
    """At least one, the clearest first.

    A person's matched query is now and then not the one that DETR gives the score to, so a path may leave the
    matching for a query that overlaps it and scores higher.
    """
    frames = np.arange(len(window.person))
    numbers = np.argsort(-window.person, axis=1, kind="stable")[:, :_CANDIDATES]
    boxes, scores = window.boxes[frames[:, None], numbers], window.person[frames[:, None], numbers]
    matched = window.following[frames[:-1, None], numbers[:-1]][..., None] == numbers[1:, None]
    steps = _MATCH_BONUS * matched + _OVERLAP_BONUS * box_overlap(boxes[:-1, :, None], boxes[1:, None])  # [F - 1, K, K]
    actors: list[Actor] = []
    while len(actors) < MOST_ACTORS:
        path = _best_path(np.sqrt(scores), steps * _either(scores))
        presence, found = scores[frames, path], boxes[frames, path]
        if actors and presence.mean() < _LEAST_PRESENCE:
            break
        same = box_overlap(boxes, found[:, None]) >= _SAME_PERSON_OVERLAP
        same[frames, path] = True
        seen = presence >= _LOST_BELOW * presence.max()
        chosen = numbers[frames, path]
        queries = window.codes[frames, chosen] * window.scale[frames, chosen, None]
        actors.append(Actor(interpolated(frames, frames[seen], found[seen]).astype(np.float32), presence, queries))
        scores = np.where(same & seen[:, None], 0, scores)
    return actors


def _either(scores: np.ndarray) -> np.ndarray:
    """A step counts as far as its ends are people: spare queries stand still, and would always overlap best."""
    return np.asarray(np.sqrt(np.maximum(scores[:-1, :, None], scores[1:, None])))


def _best_path(gains: np.ndarray, steps: np.ndarray) -> np.ndarray:
    """Viterbi over gains [F, K] and steps [F - 1, K, K]."""
    total, came_from = gains[0], []
    for gain, step in zip(gains[1:], steps, strict=True):
        through = total[:, None] + step
        came_from.append(through.argmax(axis=0))
        total = through.max(axis=0) + gain
    path = [int(total.argmax())]
    for before in reversed(came_from):
        path.append(int(before[path[-1]]))
    return np.array(path[::-1])

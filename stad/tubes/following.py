"""Gives each actor a number that lasts through a video: across windows, crossings and short occlusions.

At each key frame, known actors and DETR's boxes are paired one to one. A pair counts by where the actor's points and
its own course would have taken it, by DETR's matched queries, and by the tokens in the box. Weak boxes only continue
an actor, as in ByteTrack (Zhang et al., 2022). No pair is further apart than the actor could have gone.

Shapes: K boxes in a key frame, D channels. Boxes are centres and sizes in fractions of the frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import linear_sum_assignment

from tats.stad.tubes.actors import Actor, box_overlap, tracked_move
from tats.stad.tubes.tube import interpolated
from tats.store import Clip, Queries

MOST_ACTORS = 12
_CANDIDATES, _LEAST_SCORE, _CLEAR_SCORE, _SAME_ACTOR_OVERLAP = 30, 0.02, 0.5, 0.65
_LOST_AFTER_SECONDS, _WELL_PLACED_SCORE = 2.0, 0.05
_LEAST_OVERLAP, _LEAST_WEAK_OVERLAP, _CROWDED_OVERLAP = 0.25, 0.5, 0.25
_LEAST_LIKENESS = 0.5
"""For an actor that has been out of sight."""


@dataclass(frozen=True, eq=False)
class _Sighting:
    key: int
    query: int
    box: np.ndarray
    score: float
    look: np.ndarray
    """The unit mean of the tokens in the box, less the frame's."""
    vector: np.ndarray


@dataclass(eq=False)
class _Followed:
    number: int
    last: _Sighting
    seconds: float
    look: np.ndarray
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(2))
    steps: int = 0
    here: list[_Sighting] = field(default_factory=list)
    """In the present window."""

    def saw(self, sighting: _Sighting, seconds: float, *, crowded: bool) -> None:
        """A box that holds two people tells little of either's course or look."""
        trust = max(0.5, 1 / (self.steps + 1)) * (0.3 if crowded and self.steps else 1)
        move = (sighting.box[:2] - self.last.box[:2]) / max(seconds - self.seconds, 1e-3)
        self.velocity = self.velocity + trust * min(1, (seconds - self.seconds) / 0.15) * (move - self.velocity)
        self.look = self.look + (0 if crowded else 0.3) * (sighting.look - self.look)
        self.last, self.seconds, self.steps = sighting, seconds, self.steps + 1
        self.here.append(sighting)


def _sightings(window: Queries, clip: Clip, key: int) -> list[_Sighting]:
    """The best first, and none twice."""
    order = np.argsort(-window.person[key], kind="stable")[:_CANDIDATES]
    order = order[window.person[key, order] >= _LEAST_SCORE]
    overlap, kept = box_overlap(window.boxes[key, order, None], window.boxes[key, order]), list[int]()
    for place in range(len(order)):
        kept += [place] if overlap[place, kept].max(initial=0) < _SAME_ACTOR_OVERLAP else []
    boxes, frame = window.boxes[key, order[kept]], np.abs(clip.seconds - window.seconds[key]).argmin()
    tokens = clip.codes[frame] * clip.scale[frame, ..., None]
    tokens = (tokens - tokens.mean(axis=(0, 1))).reshape(-1, tokens.shape[-1])
    spots = np.stack(np.meshgrid([-0.2, 0, 0.2], [-0.3, -0.1, 0.1, 0.3]), axis=-1).reshape(-1, 2)
    looks = tokens[clip.patch_cells((boxes[:, None, :2] + spots * boxes[:, None, 2:]) * clip.size)].mean(axis=1)
    vectors = window.codes[key, order[kept]] * window.scale[key, order[kept], None]
    return [
        _Sighting(key, query, box, float(window.person[key, query]), look / (np.linalg.norm(look) + 1e-9), vector)
        for query, box, look, vector in zip(order[kept].tolist(), boxes, looks, vectors, strict=True)
    ]


def _is_part(box: np.ndarray, whole: np.ndarray) -> bool:
    """DETR also boxes a person's upper or lower half."""
    overlap, (area, whole_area) = box_overlap(box, whole), (box[2:].prod(), whole[2:].prod())
    return bool(overlap * (area + whole_area) / (1 + overlap) > 0.85 * area and box[2] > 0.55 * whole[2])


def _grown(boxes: np.ndarray) -> np.ndarray:
    """Fast actors' boxes do not overlap from one key frame to the next."""
    return np.concatenate([boxes[..., :2], boxes[..., 2:] + 0.5 * np.sqrt(boxes[..., 2:].prod(-1))[..., None]], -1)


class Follower:
    """Takes one video's windows in order."""

    def __init__(self) -> None:
        self._known: list[_Followed] = []
        self._count = 0

    def __call__(self, window: Queries, clip: Clip) -> list[Actor]:
        """The clearest first."""
        frames = [_sightings(window, clip, key) for key in range(len(window.seconds))]
        # In poor footage DETR is sure of nobody.
        clear = np.clip(0.6 * np.median(window.person.max(axis=1)), 0.1, _CLEAR_SCORE)
        self._known = [one for one in self._known if window.seconds[0] - one.seconds <= _LOST_AFTER_SECONDS]
        for known in self._known:
            known.here = []
        for key in range(len(frames)):
            self._advance(window, clip, frames[: key + 1], clear)
        actors = [_as_actor(known, len(frames)) for known in self._known if known.here]
        return sorted(actors, key=lambda actor: -actor.presence.sum())[:MOST_ACTORS]

    def _advance(self, window: Queries, clip: Clip, frames: Sequence[list[_Sighting]], clear: float) -> None:
        """Onto the last of these key frames. Sightings that are used leave their lists."""
        unused, seconds = frames[-1], float(window.seconds[len(frames) - 1])
        waiting = [one for one in self._known if seconds - one.seconds <= _LOST_AFTER_SECONDS]
        sure, weak = ([one for one in unused if (one.score >= clear) == kind] for kind in (True, False))
        pairs = _paired(waiting, sure, window, clip, _LEAST_OVERLAP)
        lately = [one for one in waiting if one not in pairs and seconds - one.seconds < 0.5]
        pairs |= _paired(lately, weak, window, clip, _LEAST_WEAK_OVERLAP)
        for known, sighting in pairs.items():
            rivals = np.array([one.last.box for one in waiting if one is not known and one.steps > 1]).reshape(-1, 4)
            known.saw(sighting, seconds, crowded=bool((box_overlap(rivals, sighting.box) > _CROWDED_OVERLAP).any()))
            unused.remove(sighting)
        for sighting in [one for one in unused if one.score >= clear]:
            unused.remove(sighting)
            if any(_is_part(sighting.box, one.last.box) for one in self._known if one.seconds == seconds):
                continue
            self._count += 1
            here = [*_earlier(sighting, frames[:-1]), sighting]
            self._known.append(_Followed(self._count, sighting, seconds, sighting.look, here=here))


def _paired(
    known: Sequence[_Followed], sightings: Sequence[_Sighting], window: Queries, clip: Clip, least_overlap: float
) -> dict[_Followed, _Sighting]:
    if not known or not sightings:
        return {}
    boxes, looks, scores, queries = (
        np.array([getattr(one, name) for one in sightings]) for name in ("box", "look", "score", "query")
    )
    key, gains = sightings[0].key, np.zeros((len(known), len(sightings)))
    for one, row in zip(known, gains, strict=True):
        last, gap = one.last, float(window.seconds[key]) - one.seconds
        follows = bool(one.here) and last.key == key - 1
        tracked = (
            tracked_move(clip, last.box, one.seconds, window.seconds[key : key + 1])[0] if follows else np.zeros(2)
        )
        guesses = last.box + np.pad([one.velocity * gap if one.steps else tracked, tracked], ((0, 0), (0, 2)))
        near = box_overlap(_grown(guesses)[:, None], _grown(boxes))
        alike = looks @ one.look / (np.linalg.norm(one.look) + 1e-9)
        matched = follows & (queries == window.following[key - 1, last.query * follows])
        # An actor that is well known, and was seen just now, has the first claim.
        claim = 0.3 + 0.02 * min(one.steps, 10) - 0.3 * min(1, gap)
        row[:] = (0.6, 0.4) @ near + alike.clip(0) + 0.1 * matched + 0.3 * scores + claim
        row *= (near.max(axis=0) >= least_overlap) & (follows | (gap < 0.3) | (alike > _LEAST_LIKENESS))
    chosen = zip(*linear_sum_assignment(gains, maximize=True), strict=True)
    return {known[row]: sightings[column] for row, column in chosen if gains[row, column] > 0}


def _earlier(first: _Sighting, frames: Sequence[list[_Sighting]]) -> list[_Sighting]:
    """Takes the unused weak boxes that lead up to an actor's first clear one."""
    found = [first]
    for key, unused in reversed(list(enumerate(frames))):
        overlaps = [float(box_overlap(one.box, found[0].box)) for one in unused]
        if max(overlaps, default=0) >= 0.4:
            found.insert(0, unused.pop(int(np.argmax(overlaps))))
        elif found[0].key - key > 2:
            break
    return found[:-1]


def _as_actor(known: _Followed, count: int) -> Actor:
    keys, presence = np.array([one.key for one in known.here]), np.zeros(count, np.float32)
    presence[keys] = [one.score for one in known.here]
    # A very weak box says that the actor is still there, and not well where.
    good = [one for one in known.here if one.score >= min(_WELL_PLACED_SCORE, 0.3 * presence.max())]
    boxes = interpolated(np.arange(count), np.array([one.key for one in good]), np.stack([one.box for one in good]))
    nearest = np.abs(np.arange(count)[:, None] - keys).argmin(axis=1)
    return Actor(
        known.number, boxes.astype(np.float32), presence, np.stack([one.vector for one in known.here])[nearest]
    )

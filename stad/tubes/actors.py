"""An actor within one window, and its box on the frames between the key frames.

Shapes: F key frames, L frames, S path positions, D channels. Boxes are centres and sizes in fractions of the frame.
"""

from dataclasses import dataclass

import numpy as np

from tats.stad.tubes.tube import interpolated
from tats.store import Clip, Queries

_CARRIED, _LOST_AT_ONCE = 0.7, 0.3


@dataclass(frozen=True)
class Actor:
    number: int
    """It lasts through the video."""
    boxes: np.ndarray
    """[F, 4], interpolated where it is not seen, and held before and after."""
    presence: np.ndarray
    """[F], COCO's probability; 0 where it is not seen."""
    queries: np.ndarray
    """[F, D]."""


def box_overlap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of boxes [..., 4] that broadcast."""
    reach = (first[..., 2:] + second[..., 2:]) / 2 - np.abs(first[..., :2] - second[..., :2])
    shared = np.minimum(reach, np.minimum(first[..., 2:], second[..., 2:])).clip(0).prod(axis=-1)
    return np.asarray(shared / (first[..., 2:].prod(axis=-1) + second[..., 2:].prod(axis=-1) - shared + 1e-12))


def tracked_move(clip: Clip, box: np.ndarray, start: float, ends: np.ndarray) -> np.ndarray:
    """[len(ends), 2]: how far the points in the middle of a box at `start` seconds have gone by each of `ends`."""
    first = int(np.abs(clip.path_seconds - start).argmin())
    inside = (np.abs(clip.paths[first] / clip.size - box[:2]) < box[2:] * (0.3, 0.35)).all(axis=1)
    if (inside := inside & clip.path_visible[first]).sum() < 2:
        return np.zeros((len(ends), 2))
    course = np.median(clip.paths[:, inside] - clip.paths[first, inside], axis=1) / clip.size
    places = interpolated(np.append(ends, start), clip.path_seconds, course)
    return np.asarray(places[:-1] - places[-1])


def _passing(clip: Clip, box: np.ndarray, seen_on: int, missed_on: int) -> float:
    """When, in frames, an actor came or went: where the points in its box were lost at once, or else halfway."""
    frames = np.linspace(clip.frame_indices[0], clip.frame_indices[-1], len(clip.paths)).round()
    inside = (np.abs(clip.paths[:-1] / clip.size - box[:2]) < box[2:] / 2).all(axis=2) & clip.path_visible[:-1]
    lost = (inside & ~clip.path_visible[1:]).sum(axis=1) / (inside.sum(axis=1) + 1)
    lost *= (frames[1:] > min(seen_on, missed_on)) & (frames[:-1] < max(seen_on, missed_on))
    ends = frames[lost.argmax() :][:2] if lost.max() > _LOST_AT_ONCE else [seen_on, missed_on]
    return float(np.clip(np.mean(ends), min(seen_on, missed_on), max(seen_on, missed_on)))


def on_every_frame(actor: Actor, boxes: np.ndarray, window: Queries, clip: Clip) -> tuple[np.ndarray, np.ndarray]:
    """The frames [L] on which it is there, counted from 0, and its `boxes` [F, 4] on those.

    Between key frames a box leaves the straight line as far as its points do.
    """
    keys, seen = window.frame_indices, np.flatnonzero(actor.presence)
    first, last = (
        _passing(clip, boxes[key], keys[key], keys[np.clip(key + way, 0, len(keys) - 1)])
        for key, way in ((seen[0], -1), (seen[-1], 1))
    )
    frames = np.arange(min(int(first) + 1, keys[seen[0]]), max(int(last), keys[seen[-1]]) + 1)
    carried, seconds = interpolated(frames, keys, boxes), np.interp(frames, keys, window.seconds)
    for key in seen[:-1][np.diff(seen) == 1]:
        if len(between := np.flatnonzero((frames > keys[key]) & (frames < keys[key + 1]))):
            moves = tracked_move(
                clip, boxes[key], window.seconds[key], np.append(seconds[between], window.seconds[key + 1])
            )
            shares = (frames[between, None] - keys[key]) / (keys[key + 1] - keys[key])
            carried[between, :2] += _CARRIED * (moves[:-1] - shares * moves[-1])
    return frames, carried

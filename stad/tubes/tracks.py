"""An actor through a whole video.

Shapes: L frames, K values.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tats.stad.tubes.actors import Actor, on_every_frame
from tats.stad.tubes.tube import interpolated, to_pixels
from tats.store import Clip, Queries


@dataclass(frozen=True, eq=False)
class Track:
    number: int
    frames: np.ndarray
    """int [L], from 1, with none skipped."""
    boxes: np.ndarray
    """[L, 4] corners in pixels."""
    values: np.ndarray
    """[L, K], such as each class's score."""

    @classmethod
    def of(cls, actor: Actor, boxes: np.ndarray, values: np.ndarray, window: Queries, clip: Clip) -> "Track":
        """Its part in one window, from `boxes` and `values` at the key frames."""
        frames, carried = on_every_frame(actor, boxes, window, clip)
        values = interpolated(frames, window.frame_indices, values)
        return cls(actor.number, frames + 1, to_pixels(carried, window.size), values)

    def during(self, first: int, last: int) -> slice:
        return slice(max(0, first - self.frames[0]), max(0, last + 1 - self.frames[0]))


def whole_tracks(parts: Iterable[Track]) -> list[Track]:
    """Joins each actor's parts, which come in order, and fills the frames on which it was hidden."""
    by_number = defaultdict(list)
    for part in parts:
        by_number[part.number].append(part)
    tracks = []
    for number, own in by_number.items():
        frames, boxes, values = (
            np.concatenate([getattr(part, name) for part in own]) for name in ("frames", "boxes", "values")
        )
        every = np.arange(frames[0], frames[-1] + 1)
        tracks.append(Track(number, every, interpolated(every, frames, boxes), interpolated(every, frames, values)))
    return tracks

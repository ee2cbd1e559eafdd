"""Cuts a short clip around an actor, with what is near it. The recogniser can then see a small or distant one well."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from tats.extract.video.frame import resized
from tats.extract.video.opening import open_video
from tats.extract.video.planes import Size
from tats.stad.tubes.actors import Actor
from tats.stad.tubes.tracks import Track
from tats.stad.tubes.tube import to_fractions

_LEAST_CONTEXT = 1.3
"""A crop's side, in the longer side of all that the actor covers."""
_MOST_SIDE_PIXELS, _MOST_FRAMES = 320, 43


@dataclass(frozen=True, eq=False)
class Crop:
    track: Track
    part: slice
    """Of the track's frames."""
    size: Size
    """Of the video."""
    share: float
    """Of a side, which the actor should take: as much as in the examples."""

    @cached_property
    def frames(self) -> np.ndarray:
        """From 1. Of a long part, as many as the tracker has use for."""
        every = self.track.frames[self.part]
        return every[:: -(-len(every) // _MOST_FRAMES)]

    @cached_property
    def region(self) -> tuple[int, int, int, int]:
        """Left, top, width and height: a square, as far as the frame allows."""
        boxes = self.track.boxes[self.part]
        low, high = boxes[:, :2].min(axis=0), boxes[:, 2:].max(axis=0) + 1
        as_shown = (boxes[:, 2:] - boxes[:, :2]).mean(axis=0).max() / self.share
        sides = np.minimum(max(16, as_shown, _LEAST_CONTEXT * (high - low).max()), self.size).round()
        corner = ((low + high - sides) / 2).clip(0, self.size - sides).round()
        left, top, width, height = (int(value) for value in (*corner, *sides))
        return left, top, width, height

    @property
    def boxes(self) -> np.ndarray:
        """[frames, 4], the actor's centres and sizes in fractions of the crop."""
        left, top, width, height = self.region
        return to_fractions(
            self.track.boxes[self.frames - self.track.frames[0]] - (left, top, left, top), (width, height)
        )

    @property
    def actor(self) -> Actor:
        return Actor(self.track.number, self.boxes, np.ones(len(self.frames)), np.zeros((len(self.frames), 0)))

    def of(self, rgb: np.ndarray) -> np.ndarray:
        left, top, width, height = self.region
        scale = min(1, _MOST_SIDE_PIXELS / max(width, height))
        size = max(1, round(width * scale)), max(1, round(height * scale))
        return resized(np.ascontiguousarray(rgb[top : top + height, left : left + width]), size)


def read_crops(path: str, fps: float | None, crops: Sequence[Crop]) -> Iterator[tuple[Crop, np.ndarray]]:
    """Each with its uint8 RGB frames, as soon as they have been decoded."""
    wanted, pixels = defaultdict(list), defaultdict(list)
    for crop in crops:
        for number in crop.frames.tolist():
            wanted[number].append(crop)
    for number, frame in enumerate(open_video(path, fps=fps).frames() if crops else (), 1):
        if number in wanted:
            rgb = frame.rgb(crops[0].size)
            for crop in wanted.pop(number):
                pixels[crop].append(crop.of(rgb))
                if number == crop.frames[-1]:
                    yield crop, np.stack(pixels.pop(crop))
        if not wanted:
            return

"""Takes frames at a steady pace, whatever rate they come at."""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np

from tats.extract.video.frame import Frame

MOMENTS_A_SECOND, STEPS_A_MOMENT = 4, 3
"""Tokens are taken once a moment, and flow at each step."""
STRETCH_MOMENTS = 16
"""Stretches are measured independently, so that every core can have one."""
_STEPS_A_SECOND = MOMENTS_A_SECOND * STEPS_A_MOMENT
_NEAR_SECONDS = 0.25 / _STEPS_A_SECOND
_REORDERED_FRAMES = 4


@dataclass(frozen=True)
class Steps:
    """The frames of whole moments, after the one before them."""

    pixels: np.ndarray  # uint8 [1 + steps, side, side, 3]
    seconds: np.ndarray
    """[1 + steps], the frames' own. A frame that is held repeats its time."""

    @property
    def moments(self) -> int:
        return len(self.seconds) // STEPS_A_MOMENT


class Pacer:
    def __init__(self, side: int, moments: int) -> None:
        """Gives frames of `side` pixels, so many `moments` at a time."""
        self._size, self._wanted = (side, side), 1 + moments * STEPS_A_MOMENT
        self._taken: list[tuple[np.ndarray, float]] = []
        self._last: tuple[Frame, float] | None = None
        self._steps, self._period = 0, 1 / _STEPS_A_SECOND

    @property
    def end_seconds(self) -> float:
        """When the last frame so far stops showing."""
        return self._last[1] + self._period if self._last else 0

    def push(self, frame: Frame, seconds: float) -> Iterator[Steps]:
        near = min(_NEAR_SECONDS, 0.501 * self._period)
        while self._steps / _STEPS_A_SECOND <= seconds + near:
            held = self._last if self._steps / _STEPS_A_SECOND < seconds - near else None
            yield from self._take(*held or (frame, seconds))
        if self._last and seconds > self._last[1]:
            self._period = seconds - self._last[1]
        self._last = frame, seconds

    def finish(self) -> Iterator[Steps]:
        """Holds the last frame to the end of its moment."""
        while self._last and (self._steps % STEPS_A_MOMENT or self._steps + 1 < self.end_seconds * _STEPS_A_SECOND):
            yield from self._take(*self._last)
        if len(self._taken) > 1:
            yield self._given()

    def _take(self, frame: Frame, seconds: float) -> Iterator[Steps]:
        again = self._taken and self._taken[-1][1] == seconds
        self._taken += [self._taken[-1] if again else (frame.rgb(self._size), seconds)] * (1 if self._taken else 2)
        self._steps += 1
        if len(self._taken) == self._wanted:
            yield self._given()

    def _given(self) -> Steps:
        pixels, seconds = zip(*self._taken, strict=True)
        del self._taken[:-1]
        return Steps(np.stack(pixels), np.array(seconds))


def with_times(frames: Iterable[Frame]) -> Iterator[tuple[Frame, float]]:
    """Rising, although AVI hands B-frames their packets' times."""
    waiting, times = deque[Frame](), list[float]()
    for frame in frames:
        waiting.append(frame)
        heapq.heappush(times, frame.seconds)
        if len(waiting) > _REORDERED_FRAMES:
            yield waiting.popleft(), heapq.heappop(times)
    yield from zip(waiting, sorted(times), strict=True)

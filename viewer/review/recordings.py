"""The recordings under review, as their moments come in."""

import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial

from tats.errors import VideoError
from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.extract.moments.reading import Extent
from tats.predict.timeline.describing import Describing
from tats.predict.timeline.moments import Described, Moments, count
from tats.viewer.review.seeking import Seeker


@dataclass
class Recording:
    name: str
    path: str
    fps: float | None = None
    """Of frames that have no clock of their own."""
    described: Described | None = None
    """As far as it has been measured."""
    finished: bool = False
    problem: str | None = None
    _seeker: Seeker | None = None
    _opening: threading.Lock = field(default_factory=threading.Lock)

    @property
    def seeker(self) -> Seeker:
        with self._opening:
            self._seeker = self._seeker or Seeker(self.path, self.fps)
        return self._seeker

    @property
    def seconds(self) -> float:
        """0 if it cannot be read."""
        if self.finished and self.described:
            return self.described.extent.seconds
        with suppress(VideoError):
            return self.seeker.seconds
        return 0

    @property
    def measured_seconds(self) -> float:
        return self.described.extent.seconds if self.described else 0

    def rest(self) -> None:
        if self._seeker:
            self._seeker.rest()

    def measure(self, describing: Describing, grown: Callable[[], None]) -> None:
        """Or reads it from the cache. `grown` may raise, to stop it."""
        parts, total = list[Moments](), 0

        def seen(part: Moments) -> None:
            nonlocal total
            parts.append(part)
            total += count(part)
            self.described = Described(Extent(total / MOMENTS_A_SECOND), total, partial(iter, parts.copy()))
            grown()

        try:
            self.described = describing(self.path, self.fps, seen)
            self.problem = self.described.extent.loss and f"It is damaged: {self.described.extent.loss}."
        except VideoError as error:
            self.described, self.problem = None, f"It cannot be read: {error}."
        self.finished = True
        grown()

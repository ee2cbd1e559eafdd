"""Gets a recording's moments: from the cache, or else by measuring it."""

from __future__ import annotations

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing
from typing import TYPE_CHECKING

import numpy as np

from tats.errors import TatsError
from tats.extract.encoders.stage import Encoder
from tats.extract.moments.pacing import MOMENTS_A_SECOND, STRETCH_MOMENTS, Pacer, Steps
from tats.extract.moments.reading import Extent, stretch_reader
from tats.extract.video.opening import read_as
from tats.extract.video.pictures import ArrayVideo
from tats.predict.timeline.moments import Described, Moments, cache_file, count, joined, read_cached, write_cached
from tats.runtime.hardware import pick_device
from tats.runtime.progress import progress_bar
from tats.sources.clips import printable
from tats.sources.fingerprint import current_sha256

if TYPE_CHECKING:
    from tats.extract.moments.measuring import Measured

NEEDS_PICTURES = "the first --backbone takes whole clips. Name one of single pictures first, such as dinov2-small."
_QUICK_SECONDS = 20


def moment_describer() -> Callable[[Measured], Moments]:
    """For one recording's measurements, in order."""
    from tats.models.moments import MomentDescriber

    describer = MomentDescriber()

    def describe(seen: Measured) -> Moments:
        pooled = {"pooled": seen.pooled.half().numpy()} if seen.pooled.numel() else {}
        return describer(seen.patches, seen.cls, seen.flow, seen.cut) | pooled

    return describe


class Describing:
    """Close it afterwards: one reader serves all its recordings."""

    def __init__(self, encoders: Sequence[Encoder], device: str = "auto", progress: bool = False) -> None:
        """The first encoder gives the tokens. Any others read class names."""
        if encoders[0].family.takes_clips:
            raise TatsError(f"No events can be found: {NEEDS_PICTURES}")
        self.encoders, self.device, self.progress, self._reader = encoders, device, progress, stretch_reader()

    def close(self) -> None:
        self._reader.close()

    @property
    def side(self) -> int:
        return self.encoders[0].preprocessing.side

    def __call__(
        self, path: str, fps: float | None = None, seen: Callable[[Moments], None] = lambda _: None
    ) -> Described:
        """Raises VideoError. `seen` gets each part that has to be measured, as soon as it is."""
        weights = [encoder.checkpoint.sha256 for encoder in self.encoders]
        file = cache_file(current_sha256(path), read_as(fps), weights, self.side)
        if not (found := read_cached(file)):
            extents: list[Extent] = []
            with closing(self._measured(path, fps, extents, seen)) as parts:
                write_cached(file, parts, lambda: extents[-1])
            if not (found := read_cached(file)):
                raise TatsError(f"{file} cannot be read back. Check its disk, or set TATS_CACHE to another folder.")
        return found

    def of_frames(self, frames: np.ndarray, fps: float) -> Described:
        from tats.extract.moments.measuring import measure_stretches

        pacer = Pacer(self.side, STRETCH_MOMENTS)
        stretches = [steps for frame in ArrayVideo(frames, fps).frames() for steps in pacer.push(frame, frame.seconds)]
        measured = measure_stretches([*stretches, *pacer.finish()], self.encoders, pick_device(self.device))
        return Described.of(joined([*map(moment_describer(), measured)]), len(frames) / fps)

    def _measured(
        self, path: str, fps: float | None, extents: list[Extent], seen: Callable[[Moments], None]
    ) -> Generator[Moments, None, None]:
        replies = self._reader.ask((path, fps, self.side))
        expected = next(replies).seconds
        from tats.extract.moments.measuring import measure_stretches  # While the reader decodes.

        def stretches() -> Iterator[Steps]:
            for reply in replies:
                if isinstance(reply, Extent):
                    extents.append(reply)
                else:
                    yield reply

        shown = self.progress and expected > _QUICK_SECONDS
        with progress_bar(round(expected), printable(os.path.basename(path)), "s", show=shown) as bar:
            measured = measure_stretches(stretches(), self.encoders, pick_device(self.device))
            for moments in map(moment_describer(), measured):
                bar.update(min(count(moments) // MOMENTS_A_SECOND, round(expected) - bar.n))
                seen(moments)
                yield moments

"""Decoding with decord, read in order and checked against what the default decoder finds."""

from collections.abc import Iterator

import numpy as np

from tats.errors import VideoError
from tats.extract.video.decoding import VideoFile
from tats.extract.video.frame import Frame
from tats.extract.video.pictures import ArrayFrame

_REMEDY = "use the default decoder"


class DecordFile(VideoFile):
    """decord can pad, skip or repeat frames without a word, so each is compared with PyAV's."""

    decoder = "decord"

    def frames(self) -> Iterator[Frame]:
        import decord

        try:
            reader = decord.VideoReader(self.path, num_threads=1, fault_tol=0)
            for number, expected in enumerate(super().frames()):
                if number == len(reader):
                    raise VideoError(f"decord finds only {number} of its frames; {_REMEDY}")
                pixels, reference = reader.next().asnumpy(), expected.rgb()
                # The two FFmpeg versions round colours differently, by a level or two.
                if (
                    pixels.shape != reference.shape
                    or np.abs(pixels[::4, ::4] - reference[::4, ::4].astype(np.int16)).mean() > 2
                ):
                    raise VideoError(f"decord returns a different picture for frame {number}; {_REMEDY}")
                yield ArrayFrame(pixels, expected.seconds)
        except (decord.DECORDError, decord.DECORDLimitReachedError, RuntimeError, StopIteration) as error:
            raise VideoError(f"decord cannot read it; {_REMEDY}") from error

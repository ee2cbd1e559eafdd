"""The descriptions of a clip that the default model compares. Each is defined once, and runs record their names."""

from tats.models.streams import looks, moves
from tats.models.streams.stream import Evidence, Stream

STREAMS = (*looks.STREAMS, *moves.STREAMS)
UNRECORDED = (
    *("look/1", "change/1", "trend/1", "sweep/1", "gait/1", "rhythm/1"),
    *("rise/1", "timing/1", "heading/1", "transformer/1"),
)
"""What a run or a recogniser uses if its file names none."""

__all__ = ["STREAMS", "UNRECORDED", "Evidence", "Stream"]

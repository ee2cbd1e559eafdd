"""The descriptions of a clip that the default model compares. Each is defined once, and runs record their names."""

from tats.models.streams import looks, moves
from tats.models.streams.stream import Evidence, Stream

STREAMS = (*looks.STREAMS, *moves.STREAMS)

__all__ = ["STREAMS", "Evidence", "Stream"]

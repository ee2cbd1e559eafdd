"""The arrays that each kind of feature set holds for a clip."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

Arrays = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ArraySpec:
    dtype: str
    axes: tuple[str, ...]
    compressed: bool = False
    leads_record: bool = False
    """Whether the clip's other arrays follow its chunk. It must be neither compressed nor ragged."""

    @property
    def ragged(self) -> bool:
        """Such an array is padded to the segment's longest clip; the index has each length."""
        return self.axes[0] in ("point", "key_frame", "cell")


ARRAYS = {
    "tracks": {
        "xy": ArraySpec("float32", ("point", "frame", "xy"), compressed=True),
        "visible": ArraySpec("bool", ("point", "frame"), compressed=True),
        "birth": ArraySpec("uint8", ("point",), compressed=True),
        "path": ArraySpec("int16", ("point", "step", "xy"), compressed=True),
        "path_visible": ArraySpec("bool", ("point", "step"), compressed=True),
        "path_seconds": ArraySpec("float64", ("step",), leads_record=True),
        "flow": ArraySpec("float16", ("interval", "sample", "value"), compressed=True),
    },
    # Compression would save a sixth of the tokens' size and make them three times slower to read.
    "tokens": {
        "codes": ArraySpec("int8", ("frame", "row", "col", "channel"), leads_record=True),
        "scale": ArraySpec("float32", ("frame", "row", "col")),
        "cls": ArraySpec("float16", ("frame", "channel")),
        "frame_indices": ArraySpec("int64", ("frame",)),
        "seconds": ArraySpec("float64", ("frame",)),
    },
    "pooled": {
        "vectors": ArraySpec("float32", ("vector", "channel"), leads_record=True),
        "frame_indices": ArraySpec("int64", ("vector", "frame")),
        "seconds": ArraySpec("float64", ("vector",)),
    },
    # Compressed for the sake of their padding.
    "queries": {
        "codes": ArraySpec("int8", ("key_frame", "query", "channel"), compressed=True),
        "scale": ArraySpec("float32", ("key_frame", "query"), compressed=True),
        "boxes": ArraySpec("float32", ("key_frame", "query", "value"), compressed=True),
        "person": ArraySpec("float32", ("key_frame", "query"), compressed=True),
        "following": ArraySpec("int16", ("key_frame", "query"), compressed=True),
        "frame_indices": ArraySpec("int64", ("key_frame",), compressed=True),
        "seconds": ArraySpec("float64", ("key_frame",), compressed=True),
    },
    "encoder": {
        "codes": ArraySpec("int8", ("cell", "channel"), compressed=True),
        "scale": ArraySpec("float32", ("cell",), compressed=True),
        "grid": ArraySpec("int32", ("axis",)),
    },
}
PATH_UNITS = 8192
"""`path` counts in this many parts of the frame's width and height."""
FLOW_SAMPLES = 192

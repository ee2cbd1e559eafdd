"""The arrays that each kind of feature set holds for a clip."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ArraySpec:
    dtype: str
    axes: tuple[str, ...]
    compressed: bool = False


# An array whose first axis is ragged is padded to the segment's longest clip; the index has each length.
RAGGED_AXES = ("point", "key_frame", "cell")
ARRAYS = {
    "tracks": {
        "xy": ArraySpec("float32", ("point", "frame", "xy"), compressed=True),
        "visible": ArraySpec("bool", ("point", "frame"), compressed=True),
        "birth": ArraySpec("uint8", ("point",), compressed=True),
        "path": ArraySpec("int16", ("point", "step", "xy"), compressed=True),
        "path_visible": ArraySpec("bool", ("point", "step"), compressed=True),
        "path_seconds": ArraySpec("float64", ("step",)),
        "flow": ArraySpec("float16", ("interval", "sample", "value"), compressed=True),
    },
    # Compression would save a sixth of the tokens' size and make them three times slower to read.
    "tokens": {
        "codes": ArraySpec("int8", ("frame", "row", "col", "channel")),
        "scale": ArraySpec("float32", ("frame", "row", "col")),
        "cls": ArraySpec("float16", ("frame", "channel")),
        "frame_indices": ArraySpec("int64", ("frame",)),
        "seconds": ArraySpec("float64", ("frame",)),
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

"""Reads tubes from a CSV with one row for each box."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from tats.errors import TatsError
from tats.sources.table import Row, read_table
from tats.stad.tubes import Tube

CORNERS = ("x1", "y1", "x2", "y2")
MOST_FRAMES = 10**7


def read_tubes(file: Path, *, scored: bool) -> list[Tube]:
    """Rows with the same video and tube form one tube. In ground truth with no `tube`, the label stands in."""
    required = ["video", "frame", "label", *CORNERS, *(["tube", "score"] if scored else [])]
    grouped: dict[tuple[str, ...], list[Row]] = defaultdict(list)
    for row in read_table(file, required, [] if scored else ["tube"]):
        tube = row.required("tube") if scored or "tube" in row.cells else row.required("label")
        grouped[row.required("video"), tube].append(row)
    tubes = [_tube(rows, scored) for rows in grouped.values()]
    if tubes and max(tube.boxes.max() for tube in tubes) <= 1.5:
        raise TatsError(f"{file} has no coordinate above 1.5, so its boxes look like fractions. Give them in pixels.")
    return tubes


def _tube(rows: list[Row], scored: bool) -> Tube:
    by_frame: dict[int, Row] = {}
    boxes = {}
    for row in rows:
        frame = row.number("frame")
        if frame % 1 or not 1 <= frame <= MOST_FRAMES:
            raise row.error(f"the frame is {frame:g}; frames are whole numbers that count from 1.")
        if by_frame.setdefault(int(frame), row) is not row:
            other = by_frame[int(frame)].line
            raise row.error(f"line {other} has the same tube and frame. Give each actor its own value in `tube`.")
        if row.required("label") != rows[0].cells["label"]:
            raise row.error(f"its tube has another label on line {rows[0].line}. Number a video's tubes apart.")
        x1, y1, x2, y2 = boxes[int(frame)] = [row.number(corner) for corner in CORNERS]
        if x2 < x1 or y2 < y1:
            raise row.error("x2 or y2 is less than x1 or y1. Give the top left corner, then the bottom right.")
    frames = sorted(by_frame)
    return Tube(
        video=rows[0].cells["video"],
        label=rows[0].cells["label"],
        frames=np.array(frames),
        boxes=np.array([boxes[frame] for frame in frames]),
        scores=np.array([by_frame[frame].number("score") for frame in frames]) if scored else None,
    )

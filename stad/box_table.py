"""Reads and writes tubes as a CSV with one row for each box."""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tats.errors import TatsError
from tats.sources.table import Row, read_table
from tats.stad.tubes import Tube, video_name
from tats.store.files import write_durably

CORNERS = ("x1", "y1", "x2", "y2")
MOST_FRAMES = 10**7
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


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


def write_tubes(file: Path, tubes: Sequence[Tube]) -> None:
    timed = all(tube.seconds is not None for tube in tubes)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(["video", "frame", "label", "tube", "score", *CORNERS, *["seconds"] * timed])
    for number, tube in enumerate(tubes, 1):
        assert tube.scores is not None
        columns = [tube.scores, tube.boxes.round(2), *([] if tube.seconds is None else [tube.seconds.round(3)])]
        for frame, values in zip(tube.frames.tolist(), np.column_stack(columns).tolist(), strict=True):
            cells = (f"{value:.7g}" for value in values)
            writer.writerow([_as_text(tube.video), frame, _as_text(tube.label), number, *cells])
    write_durably(file, text.getvalue().encode())


def _as_text(name: str) -> str:
    """A spreadsheet would run a name that starts like a formula. `_name` takes the apostrophe off again."""
    return f"'{name}" if _FORMULA.match(name) else name


def _name(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def read_splits(file: Path) -> dict[str, str]:
    """Each video's split, where the file has that column."""
    splits: dict[str, str] = {}
    rows = read_table(file, ["video"], ["split"])
    for row in rows if any("split" in row.cells for row in rows) else ():
        split = row.split() or row.required("split")
        if splits.setdefault(video_name(_name(row.required("video"))), split) != split:
            raise row.error("its video is in another split on an earlier line. Give each video one split.")
    return splits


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
        video=_name(rows[0].cells["video"]),
        label=_name(rows[0].cells["label"]),
        frames=np.array(frames),
        boxes=np.array([boxes[frame] for frame in frames]),
        scores=np.array([by_frame[frame].number("score") for frame in frames]) if scored else None,
    )

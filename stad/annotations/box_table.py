"""Reads and writes tubes as a table with one row for each box."""

import csv
import io
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from itertools import count
from pathlib import Path

import numpy as np

from tats.errors import TatsError
from tats.runtime.names import name_key, tidied
from tats.sources.table import Row, as_text, read_table
from tats.stad.tubes.tube import Tube, video_name

CORNERS = ("x1", "y1", "x2", "y2")
MOST_FRAMES = 10**7


class _Spellings:
    """Numbers a column's names, one number for all spellings of each."""

    def __init__(self, key: Callable[[str], str]) -> None:
        self.names: list[str] = []
        self._key, self._numbers = key, dict[str, int]()
        self.number = cache(self._number)

    def _number(self, name: str) -> int:
        if (number := self._numbers.setdefault(self._key(name), len(self.names))) == len(self.names):
            self.names.append(name)
        return number


class BoxTable:
    """Rows with the same video and tube form one tube. In ground truth with no `tube`, the label stands in.

    Held as columns of numbers, since a file of detections may have millions of rows.
    """

    def __init__(self, file: Path, *, scored: bool) -> None:
        required = ["video", "frame", "label", *CORNERS, *(["tube", "score"] if scored else [])]
        self._table, self._scored = read_table(file, required, [] if scored else ["tube", "split"]), scored
        self._videos, self._labels = _Spellings(lambda name: name_key(video_name(name))), _Spellings(name_key)
        self.splits: dict[str, str] = {}
        """Each video's, where the file has that column."""
        whole, real, tubes = array("i"), array("d"), defaultdict[str, int](count().__next__)
        has_tubes, has_splits = "tube" in self._table.columns, "split" in self._table.columns
        for row in self._table:
            video, label = self._videos.number(row.name("video")), self._labels.number(row.name("label"))
            whole.extend((video, tubes[row.required("tube")] if has_tubes else label, _frame(row), label, row.line))
            real.extend((*_corners(row), row.number("score") if scored else 1))
            if has_splits and not scored:
                split = row.split() or row.required("split")
                if self.splits.setdefault(self._videos.names[video], split) != split:
                    raise row.error("its video is in another split on an earlier line. Give each video one split.")
        self._whole, self._real = np.frombuffer(whole, np.int32).reshape(-1, 5), np.frombuffer(real).reshape(-1, 5)
        if len(real) and self._real[:, :4].max() <= 1.5:
            raise TatsError(
                f"{file} has no coordinate above 1.5, so its boxes look like fractions. Give them in pixels."
            )
        self._order = np.lexsort(self._whole[:, 2::-1].T)
        self._bounds = self._checked_bounds()

    def _checked_bounds(self) -> np.ndarray:
        """Where each tube starts in the order, and where the last ends."""
        video, tube, frame, label, lines = self._whole[self._order].T
        goes_on = (np.diff(video) == 0) & (np.diff(tube) == 0)
        problems = {
            "line {} has the same tube and frame. Give each actor its own value in `tube`.": np.diff(frame) == 0,
            "its tube has another label on line {}. Number a video's tubes apart.": np.diff(label) != 0,
        }
        for problem, found in problems.items():
            for place in np.flatnonzero(goes_on & found)[:1]:
                earlier, later = sorted(lines[place : place + 2].tolist())
                raise self._table.error(problem.format(earlier), later)
        return np.flatnonzero(np.r_[True, ~goes_on, True]) if len(lines) else np.zeros(1, int)

    def __iter__(self) -> Iterator[Tube]:
        """In the order of their first rows, which is how equal scores are ranked."""
        firsts = np.minimum.reduceat(self._order, self._bounds[:-1])
        for number in np.argsort(firsts):
            rows = self._order[self._bounds[number] : self._bounds[number + 1]]
            whole, real = self._whole[rows], self._real[rows]
            video, label = self._videos.names[whole[0, 0]], tidied(self._labels.names[whole[0, 3]])
            yield Tube(video, label, whole[:, 2].astype(int), real[:, :4], real[:, 4] if self._scored else None)


def _frame(row: Row) -> int:
    if (frame := row.number("frame")) % 1 or not 1 <= frame <= MOST_FRAMES:
        raise row.error(f"the frame is {frame:g}; frames are whole numbers that count from 1, up to {MOST_FRAMES:,}.")
    return int(frame)


def _corners(row: Row) -> list[float]:
    x1, y1, x2, y2 = corners = [row.number(corner) for corner in CORNERS]
    if x2 < x1 or y2 < y1:
        raise row.error("x2 or y2 is less than x1 or y1. Give the top left corner, then the bottom right.")
    return corners


def tubes_as_csv(tubes: Sequence[Tube]) -> bytes:
    timed = all(tube.seconds is not None for tube in tubes)
    told_apart = any(tube.actor for tube in tubes)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(
        ["video", "frame", "label", "tube", "score", *CORNERS, *["seconds"] * timed, *["actor"] * told_apart]
    )
    for number, tube in enumerate(tubes, 1):
        assert tube.scores is not None
        columns = [tube.scores, tube.boxes.round(2), *([] if tube.seconds is None else [tube.seconds.round(3)])]
        for frame, values in zip(tube.frames.tolist(), np.column_stack(columns).tolist(), strict=True):
            cells = (f"{value:.7g}" for value in values)
            writer.writerow(
                [as_text(tube.video), frame, as_text(tube.label), number, *cells, *[tube.actor] * told_apart]
            )
    return text.getvalue().encode()

"""AVA's CSV: no header, and a row for each actor and action at each whole second, with boxes in fractions.

The eighth column is the actor's id in annotations, and the score in detections. An action is a number, which a label
map beside the file names. Pixels and frames need the videos' sizes and times.
"""

import csv
import io
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from tats.errors import TatsError, some
from tats.sources.records import read_text, sheets_of
from tats.sources.table import as_text, from_text
from tats.stad.tubes.tube import Filmed, Tube, video_name

LABEL_MAP = ".pbtxt"
_ITEM = re.compile(r'name:\s*"((?:[^"\\]|\\.)*)"\s*(?:label_)?id:\s*(\d+)')


def is_ava(file: Path) -> bool:
    """By a first row of a name, and six or more numbers."""
    rows = islice(sheets_of(file)[0].records(), 1) if file.suffix.lower() == ".csv" else ()
    return any(len(cells) >= 7 and all(re.fullmatch(r"[-\d.e]+", cell) for cell in cells[1:7]) for _, cells in rows)


def _names(file: Path) -> dict[int, str]:
    own = file.with_suffix(LABEL_MAP)
    if len(maps := [own] if own.is_file() else sorted(file.parent.glob(f"*{LABEL_MAP}"))) > 1:
        raise TatsError(f"Any of {some(maps)} could name the actions of {file}. Call the right one {own.name}.")
    items = _ITEM.findall(read_text(maps[0])) if maps else []
    return {int(number): re.sub(r"\\(.)", r"\1", name) for name, number in items}


def read_ava(file: Path, filmed: Callable[[str], Filmed | None], *, scored: bool) -> Iterator[Tube]:
    """An actor's action lasts while each second has it. Videos that `filmed` does not know are left out."""
    names, rows = _names(file), defaultdict[tuple[str, int, object], list[list[float]]](list)
    for line, cells in sheets_of(file)[0].records():
        if len(cells := [cell for cell in cells if cell]) == 2:
            continue  # A second in which nobody acts.
        try:
            second, x1, y1, x2, y2, score = *map(float, cells[1:6]), float(cells[7]) if scored else 1
            if not (second >= 0 and -0.5 <= x1 <= x2 <= 1.5 and -0.5 <= y1 <= y2 <= 1.5 and np.isfinite(score)):
                raise ValueError
            actor = (cells[7 + scored :] or [f"line {line}"])[0]
            rows[from_text(cells[0]), int(cells[6]), actor].append([second, x1, y1, x2, y2, score])
        except (ValueError, IndexError) as error:
            raise TatsError(
                f"{file}, line {line}: give video, second, x1, y1, x2, y2 in fractions, the action's number, and "
                f"{'a score' if scored else 'an id for the person'}."
            ) from error
    for (name, action, _), own in rows.items():
        if video := filmed(name):
            table = np.array(sorted(own))
            table = table[np.unique(table[:, 0], return_index=True)[1]]
            for run in np.split(table, np.flatnonzero(np.diff(table[:, 0]) > 1) + 1):
                corners = run[:, 1:5] * np.tile(video.size, 2) - (0, 0, 1, 1)
                corners = np.maximum(corners, np.tile(corners[:, :2], 2))
                frames, once = np.unique(video.frames_at(run[:, 0]), return_index=True)
                yield Tube(
                    name, names.get(action, str(action)), frames, corners[once], run[once, 5] if scored else None
                )


def tubes_as_ava(tubes: Sequence[Tube], videos: Sequence[Filmed], labels: Sequence[str]) -> tuple[bytes, bytes]:
    """The detections, with each one's actor in a ninth column; and their label map."""
    text, filmed = io.StringIO(), {video.name: video for video in videos}
    writer = csv.writer(text, lineterminator="\n")
    for number, tube in enumerate(tubes, 1):
        video = filmed[tube.video]
        frames = video.frames_at(np.arange(int(video.seconds[-1]) + 1))
        for second in np.flatnonzero((frames >= tube.frames[0]) & (frames <= tube.frames[-1])).tolist():
            corners = (tube.at(frames[second : second + 1])[0] + (0, 0, 1, 1)) / np.tile(video.size, 2)
            cells = [f"{second:04}", *(f"{value:.4f}" for value in corners), labels.index(tube.label) + 1]
            writer.writerow([as_text(video_name(tube.video)), *cells, f"{tube.score:.4f}", tube.actor or number])
    quoted = (re.sub(r'(["\\])', r"\\\1", label) for label in labels)
    items = "".join(f'item {{\n  name: "{name}"\n  id: {number}\n}}\n' for number, name in enumerate(quoted, 1))
    return text.getvalue().encode(), items.encode()

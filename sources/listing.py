"""Reads a list of clips from a CSV file or a workbook."""

import os
from collections.abc import Callable
from functools import cache
from pathlib import Path

from tats.errors import TatsError, some
from tats.names import Names, name_key
from tats.sources.clips import ClipSource, Source, printable, spelt_alike, window_id
from tats.sources.formats import is_video_name
from tats.sources.table import Row, read_table
from tats.sources.times import Times

_SLOWEST_FPS, _FASTEST_FPS = 0.001, 100_000


def read_list(file: Path, root: Path | None = None) -> Source:
    """Relative paths start at `root`, or else at the list's own folder."""
    top, table = (
        os.path.abspath(root or file.parent),
        read_table(file, ["path"], ["label", "split", "start", "end", "group", "fps"]),
    )
    times, names_in = Times(table), cache(_names_in)
    clips: dict[str, tuple[ClipSource, int]] = {}
    for row in table:
        path = _path(row.required("path"), top, names_in)
        start, end = times.window(row)
        clip_id = window_id(printable(path.removeprefix(top.rstrip(os.sep) + os.sep)), start, end)
        clip = ClipSource(clip_id, path, row.text("label"), row.split(), row.text("group"), start, end, _fps(row, path))
        first, line = clips.setdefault(clip.id, (clip, row.line))
        if first is not clip and _facts(first) != _facts(clip):
            raise row.error(f"{clip.id} is also on line {line}, with another label, split or group. Keep one.")
    if not clips:
        raise TatsError(f"{file} lists no clips. Add a row for each below the header.")
    notes = []
    for column in ("label", "group"):  # Merged cells are saved so, too.
        if 0 < len(empty := [line for clip, line in clips.values() if not getattr(clip, column)]) < len(clips):
            notes.append(f"{file} has no {column} on line {some(empty)}.")
    return spelt_alike(Source(os.path.abspath(file), tuple(clip for clip, _ in clips.values()), notes=tuple(notes)))


def _facts(clip: ClipSource) -> tuple[object, ...]:
    return name_key(clip.label or ""), clip.split, name_key(clip.group or ""), clip.fps


def _fps(row: Row, path: str) -> float | None:
    """A video file has a clock of its own."""
    if is_video_name(path) or not row.text("fps"):
        return None
    if not _SLOWEST_FPS <= (fps := row.number("fps")) <= _FASTEST_FPS:
        raise row.error(f"the fps is {fps:g}; give frames a second, such as 30.")
    return fps


def _names_in(folder: str) -> Names:
    return Names(os.listdir(folder) if os.path.isdir(folder) else ())


def _path(written: str, top: str, names_in: Callable[[str], Names]) -> str:
    """As the disk spells it, whichever system the list was written on."""
    path = os.path.normpath(os.path.join(top, os.path.expanduser(written)))
    if os.path.lexists(path):
        return path
    found = os.sep
    for name in Path(os.path.normpath(os.path.join(top, os.path.expanduser(written.replace("\\", "/"))))).parts[1:]:
        step = os.path.join(found, name)
        found = step if os.path.lexists(step) else os.path.join(found, names_in(found).find(name) or name)
    return found

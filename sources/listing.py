"""Reads a list of clips from a CSV file or a workbook."""

import os
from functools import cache
from pathlib import Path

from tats.errors import TatsError, some
from tats.runtime.names import Names, name_key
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
    times, find = Times(table), Finder(top)
    clips: dict[str, tuple[ClipSource, int]] = {}
    for row in table:
        path = find(row.name("path"))
        start, end = times.window(row)
        clip_id, label = listed_id(path, top, start, end), row.text("label") and row.name("label")
        clip = ClipSource(clip_id, path, label, row.split(), row.text("group"), start, end, _fps(row, path))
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


def listed_id(path: str, top: str, start_seconds: float | None, end_seconds: float | None) -> str:
    return window_id(printable(path.removeprefix(top.rstrip(os.sep) + os.sep)), start_seconds, end_seconds)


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


class Finder:
    """A path below `top` as the disk spells it, whichever system the list was written on."""

    def __init__(self, top: str) -> None:
        self._top, self._names_in = top, cache(_names_in)

    def _whole(self, written: str) -> str:
        return os.path.normpath(os.path.join(self._top, os.path.expanduser(written)))

    def __call__(self, written: str) -> str:
        if os.path.lexists(path := self._whole(written)):
            return path
        found = os.sep
        for name in Path(self._whole(written.replace("\\", "/"))).parts[1:]:
            step = os.path.join(found, name)
            found = step if os.path.lexists(step) else os.path.join(found, self._names_in(found).find(name) or name)
        return found

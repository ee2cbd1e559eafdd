"""Reads a CSV list of clips."""

import os
from pathlib import Path

from tats.errors import TatsError
from tats.sources.clips import ClipSource, Source, window_id
from tats.sources.table import Row, read_table


def read_list(file: Path, root: Path | None = None) -> Source:
    """Relative paths start at `root`, or else at the list's own folder."""
    top = os.path.abspath(root or file.parent)
    clips: dict[str, tuple[ClipSource, int]] = {}
    spellings: dict[str, tuple[str, int]] = {}
    for row in read_table(file, ["path"], ["label", "split", "start", "end", "group"]):
        clip = _clip(row, top)
        first, line = clips.setdefault(clip.id, (clip, row.line))
        if first != clip:
            raise row.error(f"{clip.id} is also on line {line}, with another label, split or group. Keep one.")
        if clip.label:
            spelling, line = spellings.setdefault(clip.label.casefold(), (clip.label, row.line))
            if spelling != clip.label:
                raise row.error(f"the label {clip.label!r} is {spelling!r} on line {line}. Spell both alike.")
    if not clips:
        raise TatsError(f"{file} lists no clips. Add a row for each below the header.")
    return Source(os.path.abspath(file), tuple(clip for clip, _ in clips.values()))


def _clip(row: Row, top: str) -> ClipSource:
    written = row.required("path")
    path = os.path.normpath(os.path.join(top, os.path.expanduser(written)))
    if "\\" in written and not os.path.exists(path):
        path = os.path.normpath(os.path.join(top, written.replace("\\", "/")))
    start, end = row.seconds("start") or None, row.seconds("end")
    if end is not None and end <= (start or 0):
        raise row.error(f"the end ({end:g} s) is not after the start ({start or 0:g} s). Correct one of them.")
    clip_id = window_id(path.removeprefix(top.rstrip(os.sep) + os.sep).replace(os.sep, "/"), start, end)
    return ClipSource(clip_id, path, row.text("label"), row.split(), row.text("group"), start, end)

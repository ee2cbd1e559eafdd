"""Finds the videos, and folders of numbered frames, below a folder."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from tats.errors import TatsError, some
from tats.sources.clips import ClipSource, Source, printable, split_name

VIDEO_EXTENSIONS = frozenset(
    [
        ".3gp",
        ".asf",
        ".avi",
        ".dv",
        ".flv",
        ".gif",
        ".m2ts",
        ".m4v",
        ".mkv",
        ".mov",
        ".mp4",
        ".mpeg",
        ".mpg",
        ".mts",
        ".mxf",
        ".ogv",
        ".ts",
        ".vob",
        ".webm",
        ".wmv",
        ".y4m",
    ]
)
_NUMBERED_FRAME = re.compile(r"(?!\.)(.*?)(\d+)\D*\.(?:jpe?g|png|bmp|tiff?|webp)", re.IGNORECASE)
# Archivers and file servers leave these beside the real content.
_SYSTEM_FOLDERS = ("__MACOSX", "@eaDir", "$RECYCLE.BIN")


def is_video_name(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in VIDEO_EXTENSIONS


def numbered_frames(names: Iterable[str]) -> list[str]:
    """The image files among `names`, ordered so that 10 follows 9."""
    matches = [match for name in names if (match := _NUMBERED_FRAME.fullmatch(name))]
    return [match[0] for match in sorted(matches, key=lambda match: (match[1], int(match[2]), match[0]))]


def find_videos(root: str, skipped: Counter[str], above: tuple[str, ...] = ()) -> Iterator[str]:
    """Paths below `root`, following links. Counts the other files' extensions in `skipped`."""
    real = os.path.realpath(root)
    if real in above:
        return
    with os.scandir(root) as scan:
        entries = [entry for entry in scan if entry.name[0] != "." and entry.name not in _SYSTEM_FOLDERS]
    folders = sorted(entry.path for entry in entries if entry.is_dir())
    names = sorted(entry.name for entry in entries if not entry.is_dir())
    videos = [name for name in names if is_video_name(name)]
    if not videos and not folders and len(numbered_frames(names)) > 1:
        yield root
        return
    skipped.update(os.path.splitext(name)[1].lower() or name for name in names if not is_video_name(name))
    yield from (os.path.join(root, name) for name in videos)
    for folder in folders:
        yield from find_videos(folder, skipped, (*above, real))


def read_folder(root: Path) -> Source:
    """The first folder below `root` names the class, after train/, val/ and test/ if those come first."""
    top = os.path.abspath(root)
    skipped: Counter[str] = Counter()
    paths = list(find_videos(top, skipped))
    if not paths:
        raise TatsError(
            f"No videos in {root}. Expected files ending in {', '.join(sorted(VIDEO_EXTENSIONS))}, "
            "or folders of numbered frames."
        )
    ids = [printable(path[len(top) :].strip(os.sep) or os.path.basename(top)).replace(os.sep, "/") for path in paths]
    folders = [clip_id.split("/")[:-1] for clip_id in ids]
    by_split = all(parts and split_name(parts[0]) for parts in folders) and any(len(parts) > 1 for parts in folders)
    clips = []
    for clip_id, path, parts in zip(ids, paths, folders, strict=True):
        split = split_name(parts.pop(0)) if by_split else None
        clips.append(ClipSource(clip_id, path, label=parts[0] if parts else None, split=split))
    kinds = some(f"{count} {printable(extension)}" for extension, count in skipped.most_common())
    return Source(printable(top), tuple(clips), notes=(f"Not videos, so left out: {kinds}.",) if skipped else ())

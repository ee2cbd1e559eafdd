"""Tells whether a source video is still the one that was extracted."""

import hashlib
import os
import stat
from collections.abc import Callable
from functools import lru_cache

from tats.errors import VideoError
from tats.sources.folder import numbered_frames


def _files(path: str) -> list[str]:
    try:
        mode = os.stat(path).st_mode
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise VideoError(f"the file is missing: {path}") from error
    if stat.S_ISREG(mode):
        return [path]
    frames = numbered_frames(os.listdir(path)) if stat.S_ISDIR(mode) else []
    if not frames:
        raise VideoError(f"it is neither a file nor a folder of numbered frames: {path}")
    return [os.path.join(path, name) for name in frames]


def size_and_time(path: str) -> tuple[int, int]:
    """(bytes, modification time in nanoseconds): cheap, and enough to know that nothing changed."""
    stats = [os.stat(file) for file in _files(path)]
    return sum(entry.st_size for entry in stats), max(entry.st_mtime_ns for entry in stats)


def content_sha256(path: str, alive: Callable[[], None] = lambda: None) -> str:
    digest = hashlib.sha256()
    for name in _files(path):
        with open(name, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
                alive()
    return digest.hexdigest()


@lru_cache(maxsize=1024)
def remembered_sha256(path: str, size_and_mtime: tuple[int, int]) -> str:
    """Reads the file again only if its `size_and_time` has changed."""
    return content_sha256(path)


def is_unchanged(path: str, now: tuple[int, int], size_bytes: int, mtime_ns: int, sha256: str) -> bool:
    """`now` is its `size_and_time`. A copy has a new time but the same bytes."""
    return now[0] == size_bytes and (now[1] == mtime_ns or remembered_sha256(path, now) == sha256)

"""Tells whether a source video is still the one that was extracted."""

import hashlib
import os
import stat
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from tats.errors import VideoError
from tats.runtime.durable import write_durably
from tats.runtime.user_cache import HASHES, cache_folder
from tats.sources.frame_names import frame_names

_LARGE_BYTES = 50_000_000


@dataclass(frozen=True, slots=True)
class Stat:
    """Of a file, or of a folder's frames together."""

    size_bytes: int
    mtime_ns: int
    stamp: int
    """Differs after any write, and for another file in this one's place. Size and date alone can be copied."""

    def columns(self) -> dict[str, object]:
        return {"source_bytes": self.size_bytes, "source_mtime_ns": self.mtime_ns, "source_stamp": self.stamp}


def _files(path: str) -> dict[str, os.stat_result]:
    try:
        if stat.S_ISREG((entry := os.stat(path)).st_mode):
            return {path: entry}
        if not stat.S_ISDIR(entry.st_mode):
            raise VideoError(f"it is neither a file nor a folder of numbered frames: {path}")
        frames = (os.path.join(path, name) for name in frame_names(os.listdir(path)).names)
        return {frame: os.stat(frame) for frame in frames}
    except (FileNotFoundError, NotADirectoryError, ValueError) as error:
        raise VideoError(f"the file is missing: {getattr(error, 'filename', path)}") from error


def stat_of(path: str) -> Stat:
    entries = _files(path).values()
    marks = [(entry.st_ino, entry.st_ctime_ns, entry.st_mtime_ns, entry.st_size) for entry in entries]
    stamp = int.from_bytes(hashlib.blake2b(repr(marks).encode(), digest_size=8).digest(), signed=True)
    return Stat(sum(entry.st_size for entry in entries), max(entry.st_mtime_ns for entry in entries), stamp)


def content_sha256(path: str, alive: Callable[[], None] = lambda: None) -> str:
    digest = hashlib.sha256()
    for name in _files(path):
        with open(name, "rb") as file:
            while block := file.read(1 << 20):
                digest.update(block)
                alive()
    return digest.hexdigest()


def current_sha256(path: str) -> str:
    """Reads the file again only if it has changed since this process, or for a large file any, last did."""
    return _remembered_sha256(path, stat_of(path))


@lru_cache(maxsize=1024)
def _remembered_sha256(path: str, now: Stat) -> str:
    if now.size_bytes < _LARGE_BYTES:
        return content_sha256(path)
    memo = cache_folder() / HASHES / f"{now.stamp}-{now.size_bytes}"
    with suppress(OSError):
        return memo.read_text()
    sha256 = content_sha256(path)
    with suppress(OSError):  # The cache may be read-only.
        write_durably(memo, sha256.encode())
    return sha256


def is_unchanged(path: str, size_bytes: int, stamp: int | None, sha256: str) -> bool:
    """A copy has a new stamp but the same bytes."""
    now = stat_of(path)
    return now.size_bytes == size_bytes and (now.stamp == stamp or current_sha256(path) == sha256)

"""Durable, all-or-nothing file access below one root, on disk or at an fsspec URL."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import fsspec

from tats.errors import TatsError
from tats.runtime.durable import Location, write_durably


class Files:
    def __init__(self, location: Location) -> None:
        self.location = str(location)
        self.is_local = "://" not in self.location or self.location.startswith("file://")
        if self.is_local:
            self.fs, self.root = (
                fsspec.filesystem("file"),
                os.path.abspath(self.location.removeprefix("file://")),
            )
            return
        try:
            # Other writers add files at any time, so a cached listing is a wrong one.
            self.fs, self.root = fsspec.url_to_fs(self.location, use_listings_cache=False)
        except (ImportError, ValueError) as error:
            raise TatsError(f"Cannot open {self.location}: {error}") from error

    @property
    def address(self) -> str:
        """The location in a form that holds in any working directory."""
        return self.root if self.is_local else self.location

    def path(self, name: str) -> str:
        return f"{self.root.rstrip('/')}/{name}".rstrip("/")

    def names(self, folder: str = "") -> list[str]:
        """Entries of a folder, without hidden ones, which include files still being written."""
        try:
            paths = self.fs.ls(self.path(folder), detail=False)
        except FileNotFoundError:
            return []
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return sorted(name for name in names if not name.startswith("."))

    def read(self, name: str, start: int | None = None, end: int | None = None) -> bytes:
        """A negative `start` counts from the end."""
        if not self.is_local:
            return bytes(self.fs.cat_file(self.path(name), start=start, end=end))
        descriptor = os.open(self.path(name), os.O_RDONLY)  # fsspec would take longer over the path than the bytes.
        try:
            if end is None:
                end = os.fstat(descriptor).st_size
                start = max(0, end + start) if start and start < 0 else start
            return os.pread(descriptor, end - (start or 0), start or 0)
        finally:
            os.close(descriptor)

    def write(self, name: str, *pieces: Any) -> None:
        """Each piece is bytes, or offers them as a buffer."""
        if self.is_local:
            write_durably(Path(self.path(name)), *pieces)
        else:
            self.fs.pipe_file(self.path(name), b"".join(pieces))  # An object appears whole or not at all.

    def remove(self, name: str) -> None:
        if self.is_local:
            Path(self.path(name)).unlink(missing_ok=True)
        else:
            with suppress(FileNotFoundError):
                self.fs.rm_file(self.path(name))

    def free_bytes(self) -> int | None:
        if not self.is_local:
            return None
        root = Path(self.root)
        return shutil.disk_usage(next(folder for folder in (root, *root.parents) if folder.exists())).free

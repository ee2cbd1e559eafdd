"""Writes a file so that after a crash or power cut it is either whole or as it was before."""

import os
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

Location = str | os.PathLike[str]


def listed(locations: Location | Sequence[Location]) -> Sequence[Location]:
    """For an argument that takes one or several."""
    return [locations] if isinstance(locations, str | os.PathLike) else locations


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """A hidden file to write, which takes the place of `path` if the block ends well."""
    new_folders = [folder for folder in path.absolute().parents if not folder.exists()]
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".{uuid.uuid4().hex}.partial")
    try:
        yield partial
        _sync(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
    for folder in (path.parent, *(folder.parent for folder in new_folders)):
        _sync(folder)


def write_durably(path: Path, *pieces: Any) -> None:
    """For files in tats' own folders. Each piece is bytes, or offers them as a buffer."""
    with replacing(path) as partial, partial.open("wb") as file:
        file.writelines(pieces)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

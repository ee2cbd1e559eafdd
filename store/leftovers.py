"""Gives back the space of what killed jobs wrote and never committed."""

import time
from contextlib import suppress

from tats.errors import DamagedStore
from tats.store import index, layout
from tats.store.files import Files

ABANDONED_AFTER_SECONDS = 3600
"""Anything younger may belong to a job that is still running."""


def reclaim(files: Files) -> int:
    """Returns the bytes freed."""
    paths = []
    for folder in (f"features/{name}" for name in layout.feature_set_names(files)):
        segments = files.names(f"{folder}/segments")
        # A part is named after its segment. One that --repair has set aside still holds it.
        parts = [*index.part_names(files, f"{folder}/index"), *index.part_names(files, f"set-aside/{folder}/index")]
        committed = {f"{part.partition('-')[0]}.zarr" for part in parts}
        if unnamed := [name for name in segments if name.endswith(".zarr") and name not in committed]:
            with suppress(DamagedStore):
                named = index.read_table(files, f"{folder}/index", index.FEATURE_SCHEMA)["segment"].unique().to_pylist()
                paths += [files.path(f"{folder}/segments/{name}") for name in unnamed if name[:-5] not in named]
    return sum(_removed_if_old(files, path) for path in paths)


def _removed_if_old(files: Files, path: str) -> int:
    with suppress(FileNotFoundError):  # Another job may be doing the same.
        inside = files.fs.find(path)
        written = [files.fs.modified(file).timestamp() for file in inside or [path]]
        if time.time() - max(written) > ABANDONED_AFTER_SECONDS:
            size_bytes = sum(files.fs.sizes(inside))
            files.fs.rm(path, recursive=True)
            return int(size_bytes)
    return 0

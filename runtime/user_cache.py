"""Where downloads and the features behind `predict` and `events` are kept."""

import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

from tats.errors import TatsError

RECORDINGS, EXAMPLES = "recordings", "examples"
HASHES = "hashes"
_FEATURES = (RECORDINGS, EXAMPLES)
_USUAL_GIGABYTES = 5


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tats"
    return Path(os.environ.get("TATS_CACHE") or default)


def most_recording_bytes() -> int:
    text = os.environ.get("TATS_CACHE_GB") or str(_USUAL_GIGABYTES)
    if not text.replace(".", "", 1).isdecimal():
        raise TatsError(f"TATS_CACHE_GB is {text!r}; give gigabytes, such as {_USUAL_GIGABYTES}.")
    return round(float(text) * 1e9)


def _files(kind: str) -> list[tuple[Path, os.stat_result]]:
    found = []
    for file in (cache_folder() / kind).rglob("*"):
        with suppress(FileNotFoundError):  # Another command may be trimming too.
            found += [(file, file.stat())] if file.is_file() else []
    return found


def trim_recordings(keep: Path) -> None:
    """Deletes those that were used longest ago, until the rest are within the limit."""
    room = most_recording_bytes()
    for file, entry in sorted(_files(RECORDINGS), key=lambda found: (found[0] != keep, -found[1].st_mtime_ns)):
        if (room := room - entry.st_size) < 0 and file != keep and not _being_written(file, entry):
            file.unlink(missing_ok=True)


def _being_written(file: Path, entry: os.stat_result) -> bool:
    return file.suffix == ".partial" and time.time() - entry.st_mtime < 3600


def feature_bytes() -> dict[str, int]:
    return {kind: sum(entry.st_size for _, entry in _files(kind)) for kind in _FEATURES}


def clear_features() -> None:
    for folder in (cache_folder() / kind for kind in (*_FEATURES, HASHES)):
        if folder.is_dir():
            shutil.rmtree(folder)

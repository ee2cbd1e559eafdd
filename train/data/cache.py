"""Keeps clips in memory between episodes."""

import threading
from dataclasses import fields
from pathlib import Path

import numpy as np
import psutil

from tats.store import Clip, Store

_SHARE_OF_FREE = 0.5


def free_bytes() -> int:
    """Under SLURM or in a container, the limit of a control group is far below what the machine has free."""
    free, groups = psutil.virtual_memory().available, Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, path = line.split(":", 2)
        if controllers in ("", "memory"):
            root, name = Path("/sys/fs/cgroup", controllers), "memory.limit_in_bytes" if controllers else "memory.max"
            for limit in (root / folder.relative_to("/") / name for folder in (Path(path), *Path(path).parents)):
                if limit.is_file() and (text := limit.read_text().strip()).isdecimal():
                    free = min(free, int(text) - psutil.Process().memory_info().rss)
    return int(free)


class ClipCache:
    """Reads each clip once, for as many as fit. Episodes draw at random, so none is worth evicting for another."""

    def __init__(self, store: Store, processes: int = 1) -> None:
        self._store, self.files = store, store.files
        self._room_bytes = _SHARE_OF_FREE * free_bytes() / processes
        self._clips: dict[str, Clip] = {}
        self._keeping = threading.Lock()

    def __getitem__(self, clip_id: str) -> Clip:
        if clip_id in self._clips:
            return self._clips[clip_id]
        clip = self._store[clip_id]
        values = (getattr(clip, field.name) for field in fields(clip))
        size_bytes = sum(value.nbytes for value in values if isinstance(value, np.ndarray))
        with self._keeping:
            if clip_id not in self._clips and size_bytes <= self._room_bytes:
                self._clips[clip_id], self._room_bytes = clip, self._room_bytes - size_bytes
        return clip

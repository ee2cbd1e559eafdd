"""Memory that a child and its parent share. Frames cross it several times faster than they would a pipe."""

import mmap
import os
import tempfile
from collections.abc import Sequence
from pickle import PickleBuffer

import numpy as np


class Mailbox:
    def __init__(self, descriptor: int | None = None) -> None:
        """A new one, or that of an inherited descriptor. It has no name, so a killed job leaves nothing behind."""
        if descriptor is None and hasattr(os, "memfd_create"):
            descriptor = os.memfd_create("tats")  # Not in /dev/shm, which containers keep small.
        self.file = tempfile.TemporaryFile() if descriptor is None else os.fdopen(descriptor, "r+b")  # noqa: SIM115
        self._bytes = np.empty(0, np.uint8)

    def _parts(self, sizes: Sequence[int]) -> list[np.ndarray]:
        if (total := sum(sizes)) > len(self._bytes):
            self.file.truncate(max(total, os.fstat(self.file.fileno()).st_size))
            self._bytes = np.frombuffer(mmap.mmap(self.file.fileno(), total), np.uint8)
        return np.split(self._bytes, np.cumsum(sizes, dtype=np.int64))[:-1]

    def put(self, buffers: Sequence[PickleBuffer]) -> list[int]:
        """Replaces what was there. Returns the sizes that `take` needs."""
        sizes = [len(buffer.raw()) for buffer in buffers]
        for part, buffer in zip(self._parts(sizes), buffers, strict=True):
            part[:] = np.frombuffer(buffer.raw(), np.uint8)
        return sizes

    def take(self, sizes: Sequence[int]) -> list[np.ndarray]:
        return [part.copy() for part in self._parts(sizes)]

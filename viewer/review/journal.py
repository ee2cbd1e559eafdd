"""Keeps a review on disk, as changes to the marks that the user gave. Their own file is only ever read.

Each change is a line that is appended and synced before it is shown, so a crash can cost only half a line that nobody
has seen.
"""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from tats.errors import TatsError
from tats.runtime.durable import write_durably
from tats.viewer.review.marks import Change, Mark

UNDO, REDO = "undo", "redo"


class Journal:
    """Close it afterwards: one process at a time may write it."""

    def __init__(self, folder: Path, given: Iterable[Mark]) -> None:
        self.file, self._given = folder / "journal.jsonl", frozenset(given)
        self.done: list[Change] = []
        self.undone: list[Change] = []
        self._lock = FileLock(folder / ".lock", thread_local=False)
        try:
            folder.mkdir(parents=True, exist_ok=True)
            self._lock.acquire(blocking=False)
        except Timeout as error:
            raise TatsError(f"Another `tats review` is using {folder}. Open its page, or stop it first.") from error
        except OSError as error:
            raise TatsError(
                f"The review cannot be kept in {folder}: {error.strerror}. Name a folder with --keep."
            ) from error
        try:
            self._read()
        except BaseException:
            self.close()
            raise

    def close(self) -> None:
        self._lock.release()

    @property
    def marks(self) -> set[Mark]:
        marks = set(self._given)
        for change in self.done:
            marks.difference_update(change.removed, change.added)
            marks.update(change.added)
        return marks

    @property
    def named(self) -> list[str]:
        return [name for change in self.done for name in change.named]

    def record(self, step: Change | str) -> None:
        """A change, UNDO or REDO."""
        line = json.dumps(step if isinstance(step, str) else self._as_record(step)).encode() + b"\n"
        try:
            with self.file.open("r+b") as file:
                file.seek(self._size_bytes)
                file.truncate()  # Half a line, from a crash or a full disk.
                file.write(line)
                file.flush()
                os.fsync(file.fileno())
        except OSError as error:
            raise TatsError(f"That was not saved in {self.file}: {error.strerror}. Check its disk.") from error
        self._size_bytes += len(line)
        self._take(step)

    def _take(self, step: Change | str) -> None:
        if isinstance(step, Change):
            self.done.append(step)
            self.undone.clear()
        elif step == UNDO:
            self.undone.append(self.done.pop())
        else:
            self.done.append(self.undone.pop())

    def _read(self) -> None:
        if not self.file.exists():
            write_durably(self.file)
        data = self.file.read_bytes()
        self._size_bytes = data.rfind(b"\n") + 1
        for number, line in enumerate(data[: self._size_bytes].splitlines(), 1):
            try:
                record = json.loads(line)
                self._take(record if record in (UNDO, REDO) else self._as_change(record))
            except (ValueError, KeyError, TypeError, IndexError) as error:
                raise TatsError(f"Line {number} of {self.file} is damaged. Mend it, or restore the file.") from error

    def _as_record(self, change: Change) -> dict[str, Any]:
        """Paths are relative, so that a project can be moved as a whole."""
        added, removed = (
            [asdict(replace(mark, video=os.path.relpath(mark.video, self.file.parent))) for mark in marks]
            for marks in (change.added, change.removed)
        )
        return {"added": added, "removed": removed, "named": change.named}

    def _as_change(self, record: dict[str, Any]) -> Change:
        added, removed = (
            [Mark(**one | {"video": os.path.abspath(self.file.parent / one["video"])}) for one in record[kind]]
            for kind in ("added", "removed")
        )
        return Change(added, removed, record["named"])

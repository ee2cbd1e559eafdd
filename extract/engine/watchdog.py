"""Ends a child process that has stopped making progress."""

import faulthandler
import os
import time

STALLED_EXIT_CODE = 1


class Watchdog:
    """Ends the process unless `alive` is called in time. It is a C thread, so a held GIL cannot stop it."""

    def __init__(self, seconds: float | None) -> None:
        self._seconds, self._armed_at, self._parent = seconds, 0.0, os.getppid()
        self._sink = os.open(os.devnull, os.O_WRONLY) if seconds else -1

    def alive(self) -> None:
        if self._seconds and time.monotonic() - self._armed_at > min(1, self._seconds / 100):
            if os.getppid() != self._parent:
                os._exit(0)  # The job was killed, and nobody wants the rest of this video.
            self.allow(1)
            self._armed_at = time.monotonic()

    def allow(self, factor: float) -> None:
        """Before one long call that cannot report its progress."""
        if self._seconds:
            faulthandler.dump_traceback_later(self._seconds * factor, exit=True, file=self._sink)
            self._armed_at = 0.0

    def pause(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._armed_at = 0.0


NO_WATCHDOG = Watchdog(None)

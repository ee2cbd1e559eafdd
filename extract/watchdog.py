"""Ends a reader process that has stopped making progress."""

import faulthandler
import os
import time

STALLED_EXIT_CODE = 1


class Watchdog:
    """Ends the process unless `alive` is called in time. It is a C thread, so a held GIL cannot stop it."""

    def __init__(self, seconds: float) -> None:
        self._seconds, self._armed_at, self._parent = seconds, 0.0, os.getppid()
        self._sink = os.open(os.devnull, os.O_WRONLY)

    def alive(self) -> None:
        if time.monotonic() - self._armed_at > self._seconds / 100:
            if os.getppid() != self._parent:
                os._exit(0)
            faulthandler.dump_traceback_later(self._seconds, exit=True, file=self._sink)
            self._armed_at = time.monotonic()

    def allow(self, factor: float) -> None:
        """Before one long call that cannot report its progress."""
        faulthandler.dump_traceback_later(self._seconds * factor, exit=True, file=self._sink)
        self._armed_at = 0.0

    def pause(self) -> None:
        faulthandler.cancel_dump_traceback_later()
        self._armed_at = 0.0

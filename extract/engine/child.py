"""A child process that answers requests, so that what hangs or crashes in it stops nothing else.

A plain subprocess and not multiprocessing: it also starts inside a Dask worker, a notebook, or a script
with no main guard.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tats.errors import TatsError, VideoError
from tats.extract.engine.mailbox import Mailbox
from tats.extract.engine.watchdog import STALLED_EXIT_CODE, Watchdog

# The child takes the parent's import path before it imports anything of ours.
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from tats.extract.engine.child import serve; serve()"
# Freed frames stay with the process. Dask sets the first so low that each frame would be paged in afresh.
MALLOC_SETTINGS = {"MALLOC_TRIM_THRESHOLD_": str(256 << 20), "MALLOC_MMAP_THRESHOLD_": str(32 << 20)}

Handler = Callable[[Any, Watchdog], Iterable[Any]]


@dataclass(frozen=True)
class _End:
    problem: str | None = None
    unexpected: bool = False


class Child:
    def __init__(self, role: str, start: Callable[[], Handler], threads: int, stall_seconds: float) -> None:
        """`start` is pickled, and runs once in each new process."""
        self._role, self._start, self._threads, self._stall_seconds = role, start, threads, stall_seconds
        self._process: subprocess.Popen[bytes] | None = None

    def ask(self, request: object) -> Iterator[Any]:
        """The handler's replies. Raises VideoError if it fails, hangs or crashes."""
        if self._process is None:
            self._launch()
        try:
            self._send(request)
            while not isinstance(reply := self._receive(), _End):
                yield reply
        except (EOFError, OSError, pickle.UnpicklingError) as error:
            if (code := self._reap()) == STALLED_EXIT_CODE:
                waited = f"{self._stall_seconds:g} s (see --stall-seconds)"
                raise VideoError(f"its {self._role} made no progress for {waited}") from error
            raise VideoError(f"its {self._role} crashed (exit code {code})") from error
        if reply.unexpected:
            self.close()  # After a CUDA fault, for one, nothing in that process works again.
        if reply.problem:
            raise VideoError(reply.problem)

    def interrupt(self) -> None:
        """May be called from any thread."""
        if process := self._process:
            process.kill()

    def close(self) -> None:
        self.interrupt()
        self._reap()

    def _launch(self) -> None:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self._threads))
        self._mailbox = Mailbox()
        descriptor = self._mailbox.file.fileno()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _CHILD, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | threads | MALLOC_SETTINGS,
            pass_fds=[descriptor],
            start_new_session=True,  # Ctrl-C is the parent's to handle.
        )
        try:
            self._send((self._start, self._stall_seconds, descriptor))
            problem = self._receive().problem
        except (EOFError, OSError):
            problem = f"The {self._role} did not start (exit code {self._reap()})."
        if problem:
            raise TatsError(problem)

    def _send(self, message: object) -> None:
        assert self._process and self._process.stdin
        pickle.dump(message, self._process.stdin, protocol=5)
        self._process.stdin.flush()

    def _receive(self) -> Any:
        assert self._process and self._process.stdout
        message, sizes = pickle.load(self._process.stdout)
        buffers = self._mailbox.take(sizes)
        if sizes:
            self._send(None)  # The mailbox is free again.
        return pickle.loads(message, buffers=buffers)

    def _reap(self) -> int | None:
        process, self._process = self._process, None
        if process is None:
            return None
        with suppress(OSError), self._mailbox.file, process:  # Closes the pipes and waits.
            pass
        return process.returncode


def serve() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    try:
        start, stall_seconds, descriptor = pickle.load(sys.stdin.buffer)
        watchdog, mailbox = Watchdog(stall_seconds), Mailbox(descriptor)

        def send(message: object) -> None:
            watchdog.pause()  # Waiting for the parent is not a stall.
            buffers: list[pickle.PickleBuffer] = []
            pickled = pickle.dumps(message, protocol=5, buffer_callback=buffers.append)
            pickle.dump((pickled, mailbox.put(buffers)), replies)
            replies.flush()
            if buffers:
                pickle.load(sys.stdin.buffer)

        try:
            handle = start()
        except TatsError as error:
            return send(_End(str(error)))
        send(_End())
        while True:
            request = pickle.load(sys.stdin.buffer)
            watchdog.alive()
            try:
                for reply in handle(request, watchdog):
                    send(reply)
                    watchdog.alive()
                send(_End())
            except VideoError as error:
                send(_End(str(error)))
            except Exception as error:
                send(_End(f"{type(error).__name__}: {error}", unexpected=True))
    except (EOFError, BrokenPipeError):
        os._exit(0)  # The parent has gone.

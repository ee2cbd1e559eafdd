"""Decodes and tracks in a child process, so that a video which hangs or crashes its decoder stops nothing.

A plain subprocess and not multiprocessing: it also starts inside a Dask worker, a notebook, or a script
with no main guard.
"""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

import cv2

from tats.errors import TatsError, VideoError
from tats.extract.key_frames import KeyFrames
from tats.extract.reading import Reading, Wanted, read_video
from tats.extract.settings import Execution, Settings
from tats.extract.trackers import load_tracker
from tats.extract.watchdog import STALLED_EXIT_CODE, Watchdog

# The child takes the parent's import path before it imports anything of ours.
_CHILD = "import sys; sys.path[:] = sys.argv[1:]; from tats.extract.reader_process import serve; serve()"


@dataclass(frozen=True)
class ReaderSetup:
    settings: Settings
    execution: Execution
    threads: int
    key_frames: KeyFrames | None = None


class ReaderProcess:
    def __init__(self, setup: ReaderSetup) -> None:
        self._setup = setup
        self._child: subprocess.Popen[bytes] | None = None

    def read(self, clips: Sequence[Wanted]) -> Iterator[Reading]:
        """One reading for each of a video's clips, whatever happens to the child."""
        if self._child is None:
            self._start()
        remaining = {clip.source.id: clip for clip in clips}
        reason = "the reader skipped it"
        try:
            self._send(clips)
            while isinstance(message := self._receive(), Reading):
                del remaining[message.wanted.source.id]
                yield message
            reason = message or reason
        except (EOFError, OSError, pickle.UnpicklingError):
            code = self._reap()
            stalled = f"reading it made no progress for {self._setup.execution.stall_seconds:g} s (see --stall-seconds)"
            reason = stalled if code == STALLED_EXIT_CODE else f"its reader crashed (exit code {code})"
        for clip in remaining.values():
            yield Reading(clip, reason)

    def interrupt(self) -> None:
        """May be called from any thread."""
        if child := self._child:
            child.kill()

    def close(self) -> None:
        self.interrupt()
        self._reap()

    def _start(self) -> None:
        threads = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"), str(self._setup.threads))
        self._child = subprocess.Popen(
            [sys.executable, "-c", _CHILD, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | threads,
            start_new_session=True,  # Ctrl-C is the parent's to handle.
        )
        try:
            self._send(self._setup)
            problem = self._receive()
        except (EOFError, OSError):
            problem = f"The video reader did not start (exit code {self._reap()})."
        if problem:
            raise TatsError(problem)

    def _send(self, message: object) -> None:
        assert self._child and self._child.stdin
        pickle.dump(message, self._child.stdin)
        self._child.stdin.flush()

    def _receive(self) -> Reading | str | None:
        assert self._child and self._child.stdout
        return pickle.load(self._child.stdout)

    def _reap(self) -> int | None:
        child, self._child = self._child, None
        if child is None:
            return None
        with suppress(OSError), child:  # Closes the pipes and waits.
            pass
        return child.returncode


def serve() -> None:
    """The child's loop. For each video it sends the readings, then the reason for any others, or None."""
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # Whatever a library prints must stay out of the replies.
    try:
        setup: ReaderSetup = pickle.load(sys.stdin.buffer)
        watchdog = Watchdog(setup.execution.stall_seconds)

        def send(message: Reading | str | None) -> None:
            watchdog.pause()  # Waiting for the backbone is not a stall.
            pickle.dump(message, replies, protocol=5)
            replies.flush()

        cv2.setNumThreads(setup.threads)
        try:
            tracker = load_tracker(setup.settings.tracker, setup.settings.tracker_dir, setup.execution.device)
        except TatsError as error:
            return send(str(error))
        send(None)
        while True:
            clips = pickle.load(sys.stdin.buffer)
            watchdog.alive()
            try:
                for reading in read_video(clips, setup.settings, tracker, setup.threads, watchdog, setup.key_frames):
                    send(reading)
                    watchdog.alive()
                send(None)
            except Exception as error:
                send(str(error) if isinstance(error, VideoError) else f"{type(error).__name__}: {error}")
    except (EOFError, BrokenPipeError):
        os._exit(0)  # The parent has gone.

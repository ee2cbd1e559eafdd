"""Reads video files in a child process."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

from tats.errors import VideoError
from tats.extract import fingerprint
from tats.extract.engine.child import Child, Handler
from tats.extract.engine.watchdog import Watchdog
from tats.extract.stage import Extracted, Stage, Wanted
from tats.extract.video.decoding import open_video
from tats.extract.video.decord_video import DecordFile
from tats.extract.video.reading import Footage, read_video


class Reader(Child):
    def __init__(self, stages: Sequence[Stage], decoder: str, threads: int, stall_seconds: float) -> None:
        super().__init__("reader", partial(_handler, stages, decoder, threads), 1, stall_seconds)

    def read(self, clips: Sequence[Wanted]) -> Iterator[Footage | Extracted]:
        """Accounts for each of a video's clips, whatever happens to the child."""
        remaining, reason = {clip.source.id: clip for clip in clips}, "the reader skipped it"
        try:
            for reply in self.ask(clips):
                for take in reply.takes if isinstance(reply, Footage) else [reply]:
                    del remaining[take.wanted.source.id]
                yield reply
        except VideoError as error:
            reason = str(error)
        yield from (Extracted(clip, reason) for clip in remaining.values())


def _handler(stages: Sequence[Stage], decoder: str, threads: int) -> Handler:
    return partial(read_file, stages=stages, decoder=decoder, threads=threads)


def read_file(
    clips: Sequence[Wanted], watchdog: Watchdog, stages: Sequence[Stage], decoder: str, threads: int
) -> Iterator[Footage | Extracted]:
    path = clips[0].source.path
    size_bytes, mtime_ns = fingerprint.size_and_time(path)
    if not size_bytes:
        raise VideoError("the file is empty")
    video = DecordFile(path) if decoder == "decord" and os.path.isfile(path) else open_video(path, threads)
    columns = {"source_bytes": size_bytes, "source_mtime_ns": mtime_ns, "made_with": video.decoder}

    def check_source() -> None:
        if fingerprint.size_and_time(path) != (size_bytes, mtime_ns):
            raise VideoError("the file changed while it was read")

    for reply in read_video(video, clips, stages, watchdog.alive, check_source):
        if isinstance(reply, Footage):
            if "source_sha256" not in columns:  # Only now, so that a file past the limits is refused unread.
                columns["source_sha256"] = fingerprint.content_sha256(path, watchdog.alive)
            reply.columns = columns
        yield reply

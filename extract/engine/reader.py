"""Reads video files in a child process."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from tats.errors import VideoError
from tats.extract.engine.child import Child, Handler
from tats.extract.engine.watchdog import Watchdog
from tats.extract.stage import ClipJob, Extracted, Stage
from tats.extract.video.decoding import VideoFile
from tats.extract.video.decord_video import DecordFile
from tats.extract.video.opening import open_video, read_as
from tats.extract.video.reading import Footage, read_video
from tats.sources import fingerprint


class Reader(Child):
    def __init__(self, stages: Sequence[Stage], decoder: str, threads: int, stall_seconds: float) -> None:
        super().__init__("reader", partial(_handler, stages, decoder, threads), 1, stall_seconds)

    def read(self, clips: Sequence[ClipJob]) -> Iterator[Footage | Extracted]:
        """Accounts for each of a video's clips, whatever happens to the child."""
        remaining, reason = {clip.source.id: clip for clip in clips}, "the reader skipped it"
        try:
            for reply in self.ask(clips):
                for take in reply.takes if isinstance(reply, Footage) else [reply]:
                    del remaining[take.job.source.id]
                yield reply
        except VideoError as error:
            reason = str(error)
        yield from (Extracted(clip, reason) for clip in remaining.values())


def _handler(stages: Sequence[Stage], decoder: str, threads: int) -> Handler:
    return partial(read_file, stages=stages, decoder=decoder, threads=threads)


def read_file(
    clips: Sequence[ClipJob], watchdog: Watchdog, stages: Sequence[Stage], decoder: str, threads: int
) -> Iterator[Footage | Extracted]:
    path, fps = clips[0].source.path, clips[0].source.fps
    before = fingerprint.stat_of(path)
    if not before.size_bytes:
        raise VideoError("the file is empty")
    video = open_video(path, threads, fps)
    video = DecordFile(path) if decoder == "decord" and isinstance(video, VideoFile) else video
    columns = before.columns() | {"read_as": read_as(fps), "made_with": video.decoder}

    def check_source() -> None:
        if replace(fingerprint.stat_of(path), stamp=before.stamp) != before:  # A new link changes only the stamp.
            raise VideoError("the file changed while it was read")

    for reply in read_video(video, clips, stages, watchdog.alive, check_source):
        if isinstance(reply, Footage):
            if "source_sha256" not in columns:  # Only now, so that a file past the limits is refused unread.
                columns["source_sha256"] = fingerprint.content_sha256(path, watchdog.alive)
            reply.columns = columns | {"corrections": video.corrections_text()}
        yield reply

"""Opens whatever holds a recording."""

import os

from tats.extract.video.decoding import VideoFile
from tats.extract.video.frame import Video
from tats.extract.video.images import FrameFolder, ImageStack
from tats.sources.formats import is_stack

_VERSION = 2
"""Raise it with a change to what any file decodes to, and name that change among such a file's `corrections`."""


def open_video(path: str, threads: int = 1, fps: float | None = None) -> Video:
    """`fps` is for frames that have no clock of their own."""
    if os.path.isdir(path):
        return FrameFolder(path, fps)
    return ImageStack(path, fps) if is_stack(path) else VideoFile(path, threads)


def read_as(fps: float | None) -> str:
    """What, beside its bytes, decides a recording's frames."""
    return f"version {_VERSION}" + (f", {fps:g} fps" if fps else "")

"""Which files are recordings."""

from __future__ import annotations

import mimetypes
import os
from functools import cache
from typing import TYPE_CHECKING

from tats.errors import VideoError

if TYPE_CHECKING:
    import av

ASSUMED_FPS = 25
MAX_SECONDS = 6 * 3600
_VIDEO_EXTENSIONS = """
    264 265 3g2 3gp 3gpp asf av1 avc avi dav divx dv f4v flv gif h264 h265 hevc ivf m1v m2t m2ts m2v m4v mj2 mjpeg mjpg
    mkv mod mov mp4 mpe mpeg mpg mts mxf nut obu ogv qt rm rmvb tod ts vob webm wmv y4m
"""
VIDEO_EXTENSIONS = frozenset(f".{extension}" for extension in _VIDEO_EXTENSIONS.split())
STACK_EXTENSIONS = (".tif", ".tiff", ".png", ".apng", ".webp")
"""Of image files that may hold many frames."""
IMAGE_EXTENSIONS = (*STACK_EXTENSIONS, ".jpg", ".jpeg", ".bmp", ".pgm", ".ppm")
IMAGE_FORMATS = ("JPEG", "PNG", "BMP", "TIFF", "WEBP", "PPM")
# Common beside videos, and not worth opening. The cameras' own small copies would count each recording twice.
_SIDECARS = (".npz", ".npy", ".mat", ".pkl", ".flo", ".lrv", ".lrf", ".xlsx", ".part", ".crdownload")
# FFmpeg shows pictures, text and playlists as video too.
_NO_RECORDINGS = ("image2", "tty", "hls", "dash", "concat", "bin", "xbin", "adf", "idf", "ico")


def extension(name: str) -> str:
    return os.path.splitext(name)[1].lower()


def is_video_name(name: str) -> bool:
    return extension(name) in VIDEO_EXTENSIONS


def is_recording(path: str) -> bool:
    """By its name where that is enough, and otherwise by its content."""
    if is_video_name(path):
        return True
    if extension(path) in IMAGE_EXTENSIONS:
        return is_stack(path)
    return may_be_video(extension(path)) and os.path.isfile(path) and _has_video_stream(path)


def is_stack(path: str) -> bool:
    """Whether it is an image file of several frames, as microscopes and thermal cameras write."""
    if extension(path) not in STACK_EXTENSIONS or not os.path.isfile(path):
        return False
    from PIL import Image

    try:
        with Image.open(path, formats=IMAGE_FORMATS) as image:
            size = image.size
            if image.format != "TIFF":
                return bool(getattr(image, "is_animated", False))
            image.seek(1)
            return image.size == size  # A smaller second page is a preview.
    except (OSError, EOFError, ValueError, Image.DecompressionBombError):
        return False


@cache
def may_be_video(suffix: str) -> bool:
    kind = mimetypes.MimeTypes().types_map[True].get(suffix, "video/")  # Python's own table, the same everywhere.
    return suffix not in _SIDECARS and kind.startswith(("video/", "audio/ogg", "application/ogg", "application/octet"))


def open_container(path: str) -> av.container.InputContainer:
    """The path is a file whatever it looks like, and a playlist inside it may reach no network."""
    import av

    return av.open(f"file:{path}", container_options={"protocol_whitelist": "file"})


def picture_streams(container: av.container.InputContainer) -> list[av.VideoStream]:
    """Cover art is no recording."""
    return [one for one in container.streams.video if not one.disposition & type(one.disposition).attached_pic]


def frame_rate(path: str) -> float:
    """The mean that a video's header gives."""
    import av

    try:
        with open_container(path) as container:
            stream = picture_streams(container)[0]
            return float(stream.average_rate or stream.guessed_rate or 0) or ASSUMED_FPS
    except (av.FFmpegError, IndexError) as error:
        if os.path.isdir(path):
            return ASSUMED_FPS
        raise VideoError("it is missing, damaged or not a video") from error


def _has_video_stream(path: str) -> bool:
    import av

    try:
        with open_container(path) as container:
            if container.format.name in _NO_RECORDINGS or container.format.name.endswith("_pipe"):
                return False
            return any(stream.cctx and stream.cctx.width for stream in picture_streams(container))
    except av.FFmpegError:
        return False

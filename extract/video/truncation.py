"""Finds a cut-off file from the sizes that its container declares. FFmpeg would just stop early, without an error.

Sizes are exact where durations are not: whole files often declare a few frames more than they hold.
"""

import os
from typing import BinaryIO

_MATROSKA_SEGMENT = b"\x18\x53\x80\x67"


def missing_bytes(path: str, format_name: str) -> int:
    """0 for a whole file, and for a format that declares no size."""
    size = os.path.getsize(path)
    with open(path, "rb") as file:
        if format_name.startswith("matroska"):
            return max(0, _matroska_end(file.read(256)) - size)
        if format_name == "avi" or format_name.startswith("mov"):
            return max(0, _boxes_end(file, size, riff=format_name == "avi") - size)
    return 0


def _boxes_end(file: BinaryIO, size: int, *, riff: bool) -> int:
    """Where the last top-level box of an MP4 or AVI file says that it ends."""
    position = 0
    while position + 8 <= size:
        file.seek(position)
        header = file.read(16)
        if riff:
            length = int.from_bytes(header[4:8], "little")
            known, length = header[:4] == b"RIFF" and length != 0xFFFFFFFF, length + 8
        else:
            length = int.from_bytes(header[8:] if header[:4] == b"\0\0\0\1" else header[:4])
            # Cameras append data of their own, which is not made of boxes.
            known = header[4:8] in (b"mdat", b"moov", b"moof") or position + length <= size
        if not known or length < 8:
            break
        position += length
    return position


def _matroska_end(head: bytes) -> int:
    start = head.find(_MATROSKA_SEGMENT) + len(_MATROSKA_SEGMENT)
    if start < len(_MATROSKA_SEGMENT) or start + 8 > len(head):
        return 0
    # A variable-length integer: the first set bit gives its width. All ones means a live stream.
    width = min(8, 9 - head[start].bit_length())
    unknown = (1 << 7 * width) - 1
    length = int.from_bytes(head[start : start + width]) & unknown
    return 0 if length == unknown else start + width + length

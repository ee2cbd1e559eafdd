"""The videos that the user names, and their windows."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from tats.errors import TatsError, require_range
from tats.extract.windows import frame_seconds
from tats.runtime.durable import Location, listed
from tats.runtime.progress import note
from tats.sources import ClipSource, read_source
from tats.sources.clips import printable, window_id

MOST_WINDOWS = 50_000
MOST_OVERLAPPING = 32


def named_clips(
    videos: Location | Sequence[Location],
    window_seconds: float | None = None,
    stride_seconds: float | None = None,
    *,
    progress: bool = False,
) -> list[tuple[str, ClipSource]]:
    """(the video as the user named it, a clip) for each window of each video, or of each video in a folder."""
    _check_windows(window_seconds, stride_seconds)
    named = listed(videos)
    if not (clips := [one for video in named for one in _clips_of(video, window_seconds, stride_seconds, progress)]):
        raise TatsError("There are no videos. Name at least one.")
    return clips


def recording_paths(videos: Location | Sequence[Location], *, progress: bool) -> dict[str, str]:
    """By the name that the user gave, each recording once."""
    names: dict[str, str] = {}
    for name, clip in named_clips(videos, progress=progress):
        names.setdefault(clip.path, name)
    return {name: path for path, name in names.items()}


def _clips_of(
    video: Location, window_seconds: float | None, stride_seconds: float | None, progress: bool
) -> list[tuple[str, ClipSource]]:
    path = os.path.abspath(video)
    if not os.path.exists(path):
        raise TatsError(f"{video} does not exist. Check the path.")
    named = [(os.fspath(video), path)]
    if os.path.isdir(path):
        source = read_source(Path(path))
        note("\n".join(source.notes), show=progress and bool(source.notes))
        found = source.clips
        named = [(os.fspath(video) if clip.path == path else os.path.join(video, clip.id), clip.path) for clip in found]
    return [
        (
            printable(name),
            ClipSource(window_id(printable(file), start, end), file, start_seconds=start, end_seconds=end),
        )
        for name, file in named
        for start, end in (_windows(file, window_seconds, stride_seconds) if window_seconds else [(None, None)])
    ]


def _check_windows(window_seconds: float | None, stride_seconds: float | None) -> None:
    if stride_seconds is not None and window_seconds is None:
        raise TatsError("--stride needs --window, the length of each window in seconds.")
    for name, value in (("--window", window_seconds), ("--stride", stride_seconds)):
        if value is not None:
            require_range(name, value, 0.01, 86_400)
    if window_seconds and stride_seconds and window_seconds > MOST_OVERLAPPING * stride_seconds:
        raise TatsError(
            f"--stride is {stride_seconds:g}; give at least 1/{MOST_OVERLAPPING} of the window, "
            f"{window_seconds / MOST_OVERLAPPING:g}."
        )


def _windows(path: str, window_seconds: float, stride_seconds: float | None) -> list[tuple[float | None, float | None]]:
    """Whole windows only: the last is moved back to end with the video."""
    seconds = frame_seconds(path)
    if seconds is None:
        return [(None, None)]
    duration = float(seconds[-1] * len(seconds) / (len(seconds) - 1)) if len(seconds) > 1 else window_seconds
    stride_seconds = stride_seconds or window_seconds / 2
    last = max(0.0, duration - window_seconds)
    count = math.ceil(last / stride_seconds - 1e-6) + 1
    if count > MOST_WINDOWS:
        raise TatsError(f"{path} would have {count} windows, and the limit is {MOST_WINDOWS}. Raise --stride.")
    starts = (min(number * stride_seconds, last) for number in range(count))
    return [(round(start, 6), round(min(start + window_seconds, duration), 6)) for start in starts]

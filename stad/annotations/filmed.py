"""The sizes and frame times of annotated videos, from a store or from the videos themselves."""

from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path

import numpy as np

from tats.errors import TatsError, VideoError
from tats.runtime.names import Names
from tats.sources import read_source
from tats.sources.formats import MAX_SECONDS
from tats.stad.tubes.tube import Filmed, video_name
from tats.store import QueryStore

Films = Callable[[str], Filmed | None]
"""By a video's name in annotations."""


def filmed_file(name: str, path: str) -> Filmed:
    from tats.extract.video.opening import open_video  # Scoring alone should start at once.

    video = open_video(path)
    seconds = video.expected_seconds()
    for frame in video.frames():
        height, width = frame.rgb().shape[:2]
        return Filmed(name, (width, height), seconds)
    raise VideoError("none of its frames can be decoded")


def _by_name(ids: Mapping[str, str], filmed: Callable[[str, str], Filmed]) -> Films:
    names = Names(ids)
    return cache(lambda name: filmed(name, ids[found]) if (found := names.find(video_name(name))) else None)


def films_in_folder(root: Path) -> Films:
    def filmed(name: str, path: str) -> Filmed:
        try:
            return filmed_file(name, path)
        except VideoError as error:
            raise TatsError(f"{path} cannot be read: {error}.") from error

    return _by_name({video_name(clip.id): clip.path for clip in read_source(root).clips}, filmed)


def films_in_store(store: QueryStore) -> Films:
    def filmed(name: str, clip_id: str) -> Filmed:
        keys = []
        for window in map(store.__getitem__, store.windows[clip_id]):
            keys.append(np.stack([window.frame_indices, window.seconds]))
        frames, seconds = np.concatenate(keys, axis=1)
        return Filmed(name, window.size, np.interp(np.arange(frames[-1] + 1), frames, seconds))

    return _by_name({video_name(clip_id): clip_id for clip_id in store.ids}, filmed)


def any_film(name: str) -> Filmed:
    """Enough where all boxes are in fractions and whole seconds."""
    return Filmed(name, (10_000, 10_000), _WHOLE_SECONDS)


_WHOLE_SECONDS = np.arange(float(MAX_SECONDS))

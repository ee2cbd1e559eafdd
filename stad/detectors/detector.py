"""What every detector does, whether its windows come from a store or straight from extraction."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np

from tats.sources import ClipSource
from tats.sources.formats import ASSUMED_FPS
from tats.stad.tubes.actors import Actor
from tats.stad.tubes.following import Follower
from tats.stad.tubes.tracks import Track, whole_tracks
from tats.stad.tubes.trimming import Trim
from tats.stad.tubes.tube import Tube
from tats.store import Clip, Queries, QueryStore, Store


@dataclass(frozen=True)
class Window:
    """About a second and a half of a video."""

    queries: Queries
    clip: Clip | None
    encoded: Callable[[], np.ndarray]
    """Gives DETR's encoder's output, where that was kept."""


@dataclass(frozen=True)
class Found:
    tubes: list[Tube]
    boxes: list[Tube]
    """What frame-AP is measured on."""


class Detector(Protocol):
    labels: list[str]
    least_score: float
    """Below it, an actor does "none of these", unless the user says otherwise."""

    def find(self, video: ClipSource, windows: Iterable[Window], trim: Trim) -> Found:
        """The windows come in order, and none is kept."""


@dataclass(frozen=True)
class Followed:
    tracks: list[Track]
    size: tuple[int, int]
    fps: float


Describe = Callable[[Queries, Clip, Sequence[Actor]], Iterable[tuple[np.ndarray, np.ndarray]]]
"""For each of a window's actors, its boxes [F, 4] and any values [F, K]."""


def followed(windows: Iterable[Window], describe: Describe) -> Followed:
    follower, parts, ends = Follower(), [], list[np.ndarray]()
    for window in windows:
        queries, clip = window.queries, window.clip
        assert clip is not None
        if actors := follower(queries, clip):
            described = zip(actors, describe(queries, clip, actors), strict=True)
            parts += [Track.of(actor, *own, queries, clip) for actor, own in described]
        ends = [*ends[:1], *np.column_stack([queries.frame_indices, queries.seconds])[[0, -1]]]
    frames, seconds = ends[-1] - ends[0]
    return Followed(whole_tracks(parts), queries.size, frames / seconds if seconds else ASSUMED_FPS)


def cached_windows(queries: QueryStore, clips: Store | None, clip_id: str) -> Iterator[Window]:
    for name in queries.windows[clip_id]:
        yield Window(queries[name], None if clips is None else clips[name], partial(queries.encoded, name))

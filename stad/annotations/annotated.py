"""Joins a store's clips with their annotations, and counts what does not line up."""

from collections.abc import Collection
from dataclasses import dataclass, replace

import numpy as np

from tats.errors import TatsError, some
from tats.runtime.names import Names
from tats.stad.annotations.truth import Truth
from tats.stad.tubes.tube import Tube, to_fractions, to_pixels, video_name
from tats.store import Queries, QueryStore


@dataclass(frozen=True)
class Coverage:
    missing_videos: list[str]
    """Annotated, but not in the store, failed or not extracted yet."""
    short_videos: list[str]
    """They decode to fewer frames than are annotated."""


@dataclass(frozen=True)
class Targets:
    """A window's M annotated tubes at its F key frames."""

    boxes: np.ndarray
    """[M, F, 4], centre and size in fractions of the frame."""
    present: np.ndarray
    """bool [M, F]."""
    classes: np.ndarray
    """int [M]."""


class Annotated:
    def __init__(self, store: QueryStore, truth: Truth, videos: Collection[str]) -> None:
        self.store, self.truth = store, truth
        self.clip_of: dict[str, str] = {}
        """The store's id for each of `videos` that it holds."""
        names = Names(truth.videos)
        name_of = {clip_id: names.find(clip_id) or names.find(video_name(clip_id)) for clip_id in store.ids}
        for clip_id, name in name_of.items():
            if name and name in videos and self.clip_of.setdefault(name, clip_id) != clip_id:
                raise TatsError(
                    f"{store.files.location} holds {self.clip_of[name]} and {clip_id}, and the annotations of "
                    f"{name} could be for either. Remove one, and extract again with --prune."
                )
        if not self.clip_of and any(name_of.values()):
            wanted = "training" if videos is truth.train_videos else "test"
            raise TatsError(
                f"{store.files.location} has queries for none of this split's {len(videos)} {wanted} videos. "
                "Extract them, or check --split; in a CSV, the column `split`."
            )
        if not self.clip_of:
            raise TatsError(
                f"{store.files.location} has queries for none of the annotated videos. Its ids look like "
                f"{some(store.ids[:2]) or 'nothing'}, and theirs like {some(sorted(videos)[:2]) or 'nothing'}. "
                "Extract from the folder that those ids start in."
            )
        short = [
            video
            for video in self.clip_of
            if any(tube.frames[-1] > self.frame_count(video) for tube in truth.by_video[video])
        ]
        self.coverage = Coverage(sorted(set(videos) - self.clip_of.keys()), sorted(short))

    @property
    def windows(self) -> list[tuple[str, str]]:
        """(video, window id)."""
        return [(video, name) for video, clip_id in self.clip_of.items() for name in self.store.windows[clip_id]]

    def content(self, video: str) -> str:
        return str(self.store.fact(self.store.windows[self.clip_of[video]][0], "source_sha256"))

    def size(self, video: str) -> tuple[int, int]:
        first = self.store.windows[self.clip_of[video]][0]
        return self.store.fact(first, "width"), self.store.fact(first, "height")

    def frame_count(self, video: str) -> int:
        return sum(self.store.fact(name, "frame_count") for name in self.store.windows[self.clip_of[video]])

    def targets(self, video: str, window: Queries) -> Targets:
        frames, size = window.frame_indices + 1, self.truth.sizes.get(video, window.size)
        tubes = [t for t in self.truth.by_video[video] if t.frames[0] <= frames[-1] and t.frames[-1] >= frames[0]]
        boxes, present = np.zeros((len(tubes), len(frames), 4), np.float32), np.zeros((len(tubes), len(frames)), bool)
        for number, tube in enumerate(tubes):
            corners = np.sort(tube.at(frames).reshape(-1, 2, 2), axis=1).reshape(-1, 4)
            boxes[number] = to_fractions(corners, size)
            present[number] = (frames >= tube.frames[0]) & (frames <= tube.frames[-1])
        return Targets(boxes, present, np.array([self.truth.labels.index(tube.label) for tube in tubes], np.int64))

    def as_annotated(self, video: str, tube: Tube) -> Tube:
        """Named and scaled as the annotations are: a copy of a video may have another size."""
        size = self.size(video)
        wanted = self.truth.sizes.get(video, size)
        return replace(
            tube, video=video, boxes=tube.boxes if wanted == size else to_pixels(to_fractions(tube.boxes, size), wanted)
        )

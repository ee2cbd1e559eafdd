"""Whether stored features are still those of their video, as it is read today."""

import os
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import lru_cache
from typing import Any, TypeVar

from tats.errors import VideoError
from tats.extract.sampling import span_of
from tats.extract.trackers.imported import tracks_file
from tats.extract.video.opening import open_video, read_as
from tats.runtime.hardware import core_count
from tats.runtime.progress import progress_bar
from tats.sources import fingerprint
from tats.sources.clips import ClipSource

Row = Mapping[str, Any]
COMPARED = (
    *("id", "generation", "error", "tracks_sha256"),
    *("source_bytes", "source_stamp", "source_sha256", "read_as", "corrections"),
)
Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_THREADS, _QUIET_BELOW_VIDEOS = 16, 100


class Freshness:
    """Most rows are judged by their video's stamp. Where that is new, the video is read once, and the row renewed."""

    def __init__(self, stored: Mapping[str, Mapping[str, Row]], tracks_folder: str | None, *, progress: bool) -> None:
        """`stored` has each feature set's rows by id."""
        self._stored, self._tracks_folder, self._progress = stored, tracks_folder, progress
        self._stat_of = lru_cache(maxsize=1024)(fingerprint.stat_of)
        self._sha256: dict[str, str] = {}
        self.current: dict[str, set[str]] = {name: set() for name in stored}
        """By feature set, the clips that need no work."""
        self.renewals: dict[str, dict[str, Row]] = {name: {} for name in stored}
        """By feature set and id, the columns that spare the next run this reading."""

    def judge(self, clips: Iterable[ClipSource]) -> None:
        doubtful = defaultdict(list)
        for clip in clips:
            for name, rows in self._stored.items():
                if (row := rows.get(clip.id)) and row["error"] is None:
                    if (verdict := self._at_a_glance(clip, row)) is None:
                        doubtful[clip.path, clip.fps].append((name, clip, row))
                    elif verdict:
                        self.current[name].add(clip.id)
        for confirmed in self._side_by_side(self._confirmed, doubtful.values()):
            for name, clip_id, columns in confirmed:
                self.current[name].add(clip_id)
                self.renewals[name][clip_id] = columns

    def hashes(self, paths: Collection[str]) -> dict[str, str | None]:
        """None for a video that cannot be read."""

        def attempt(path: str) -> str | None:
            with suppress(VideoError, OSError):
                return self._hash(path)
            return None

        return dict(zip(paths, self._side_by_side(attempt, paths), strict=True))

    def _hash(self, path: str) -> str:
        if path not in self._sha256:
            self._sha256[path] = fingerprint.content_sha256(path)
        return self._sha256[path]

    def _at_a_glance(self, clip: ClipSource, row: Row) -> bool | None:
        """None where only reading the video can tell."""
        if not os.path.exists(clip.path):
            return True  # The video is gone, but its features are still good.
        if row["tracks_sha256"] and self._tracks_folder:
            imported = tracks_file(self._tracks_folder, clip.whole_id)
            if imported.exists() and fingerprint.current_sha256(str(imported)) != row["tracks_sha256"]:
                return False
        try:
            now = self._stat_of(clip.path)
        except VideoError:
            return os.path.isdir(clip.path) and not os.listdir(clip.path)
        if now.size_bytes != row["source_bytes"]:
            return False
        return (now.stamp == row["source_stamp"] and row["read_as"] == read_as(clip.fps)) or None

    def _confirmed(self, entries: Sequence[tuple[str, ClipSource, Row]]) -> list[tuple[str, str, Row]]:
        """Those of one video's rows that hold."""
        path, fps = entries[0][1].path, entries[0][1].fps
        confirmed: list[tuple[str, str, Row]] = []
        with suppress(VideoError, OSError):
            now = fingerprint.stat_of(path)
            same = [(name, clip, row) for name, clip, row in entries if self._hash(path) == row["source_sha256"]]
            if outdated := any(row["read_as"] != read_as(fps) for _, _, row in same):
                video = open_video(path, fps=fps)
                seconds = video.expected_seconds()
            for name, clip, row in same:
                with suppress(VideoError):
                    if outdated:
                        span_of(seconds, clip.start_seconds, clip.end_seconds)
                    if not outdated or row["corrections"] == video.corrections_text():
                        confirmed.append((name, clip.id, now.columns() | {"read_as": read_as(fps)}))
        return confirmed

    def _side_by_side(self, work: Callable[[Item], Result], videos: Collection[Item]) -> list[Result]:
        results, show = [], self._progress and len(videos) >= _QUIET_BELOW_VIDEOS
        with (
            ThreadPoolExecutor(min(2 * core_count(), _MOST_THREADS)) as pool,
            progress_bar(len(videos), "Comparing with the store", "video", show=show) as bar,
        ):
            for result in pool.map(work, videos):
                results.append(result)
                bar.update()
        return results

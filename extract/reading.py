"""One pass over a video: the tracks and sampled pixels of each of its clips."""

import os
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import VideoError
from tats.extract import fingerprint
from tats.extract.decord_video import DecordFile
from tats.extract.flow import CANVAS, FlowTracking
from tats.extract.imported import read_tracks, tracks_file
from tats.extract.key_frames import KeyFrames
from tats.extract.points import distinct_tracks, seed_grid
from tats.extract.sampling import Sampling, sample_clip
from tats.extract.settings import Settings
from tats.extract.trackers import Tracker, Tracking
from tats.extract.video import Frame, Size, open_video, resized
from tats.extract.watchdog import NO_WATCHDOG, Watchdog
from tats.sources.clips import ClipSource
from tats.store.arrays import PATH_UNITS

_MODEL_STALL_FACTOR = 30
"""A neural tracker takes a whole clip in one call, which on a CPU lasts minutes."""


@dataclass(frozen=True)
class Wanted:
    """A clip to extract, with the generation to write for each kind of feature that it lacks."""

    source: ClipSource
    generations: dict[str, int]

    @property
    def frame_kinds(self) -> set[str]:
        """The wanted kinds that a frame stage makes."""
        return self.generations.keys() - {"tracks", "tokens"}


@dataclass(frozen=True)
class Reading:
    wanted: Wanted
    error: str | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    arrays: dict[str, dict[str, np.ndarray]] = field(default_factory=dict)
    """By kind. The backbone adds the tokens."""
    pixels: np.ndarray | None = None
    """uint8 RGB [T, side, side, 3], where tokens are wanted."""
    key_pixels: np.ndarray | None = None
    """uint8 RGB [F, H, W, 3], where a frame stage's features are wanted."""


class _ClipReader:
    """Takes what one clip needs from the frames as they go by."""

    def __init__(
        self, wanted: Wanted, sampling: Sampling, settings: Settings, tracker: Tracker, key_frames: KeyFrames | None
    ) -> None:
        self.wanted, self.sampling, self._settings, self._canvas = wanted, sampling, settings, tracker.canvas
        self._size: Size = (0, 0)
        self._pixels: list[np.ndarray] = []
        self._key_frames = key_frames if wanted.frame_kinds else None
        self._keys = self._key_frames.numbers(*sampling.sampled[[0, -1]]) if self._key_frames else np.zeros(0, int)
        self._key_pixels: list[np.ndarray] = []
        self._next_step = 0
        self._birth = np.repeat(np.arange(settings.frames - 1), settings.grid**2)
        self._seeds = np.tile(seed_grid(settings.grid), (settings.frames - 1, 1))
        self._tracking: Tracking | None = None
        self._flow: FlowTracking | None = None
        if "tracks" in wanted.generations:
            kept_steps = np.searchsorted(sampling.tracked, sampling.path)
            birth_steps = np.searchsorted(sampling.tracked, sampling.sampled)[self._birth]
            queries = np.column_stack([birth_steps, self._seeds * tracker.canvas]).astype(np.float32)
            self._tracking = tracker.start(queries, kept_steps) if tracker.start else None
            # The busiest flow is cached with any tracker.
            built_in = self._tracking if isinstance(self._tracking, FlowTracking) else None
            self._flow = built_in or FlowTracking(queries[:0], kept_steps)

    def take(self, number: int, frame: Frame) -> None:
        repeats = int((self.sampling.sampled == number).sum()) if "tokens" in self.wanted.generations else 0
        if repeats or self._next_step == 0:
            rgb = frame.rgb()
            if self._next_step == 0:
                self._size = (rgb.shape[1], rgb.shape[0])
            self._pixels += [resized(rgb, (self._settings.image_size,) * 2)] * repeats
        if self._key_frames and number == self._keys[len(self._key_pixels)]:
            self._key_pixels.append(frame.rgb(self._key_frames.size_for(self._size)))
        if number != self.sampling.tracked[self._next_step]:
            return
        if self._flow:
            self._flow.push(frame.rgb(CANVAS))
        if self._tracking and self._tracking is not self._flow:
            self._tracking.push(frame.rgb(self._canvas))
        self._next_step += 1

    def finish(self, seconds: np.ndarray, columns: dict[str, Any]) -> Reading:
        sampled = self.sampling.sampled
        arrays = {}
        if self._pixels:
            arrays["tokens"] = {"frame_indices": sampled, "seconds": seconds[sampled]}
        arrays |= {
            kind: {"frame_indices": self._keys, "seconds": seconds[self._keys]} for kind in self.wanted.frame_kinds
        }
        if self._flow:
            if self._tracking:
                tracks = self._tracked(self._tracking)
            else:
                file = tracks_file(str(self._settings.tracker_dir), self.wanted.source.whole_id)
                tracks = self._imported(file)
                columns = columns | {"tracks_sha256": fingerprint.content_sha256(str(file))}
            tracked = seconds[self.sampling.tracked]
            step_seconds = np.diff(tracked, prepend=tracked[0])[
                np.searchsorted(self.sampling.tracked, self.sampling.path)
            ]
            busy = self._flow.busy.copy()
            busy[..., 2:] /= step_seconds.clip(1e-3)[:, None, None]
            arrays["tracks"] = {**tracks, "path_seconds": seconds[self.sampling.path], "flow": busy[1:]}
        size = {
            "width": self._size[0],
            "height": self._size[1],
            "frame_count": int(sampled[-1] - sampled[0] + 1),
        }
        pixels = (np.stack(frames) if frames else None for frames in (self._pixels, self._key_pixels))
        return Reading(self.wanted, None, columns | size, arrays, *pixels)

    def _tracked(self, tracking: Tracking) -> dict[str, np.ndarray]:
        xy, visible = tracking.result()
        xy, stride = xy / np.array(self._canvas, np.float32), self.sampling.stride
        keep = distinct_tracks(xy[::stride], visible[::stride], self._birth, self._settings.grid)
        return self._arrays(xy[:, keep], visible[:, keep], self._birth[keep])

    def _imported(self, file: Path) -> dict[str, np.ndarray]:
        xy, visible, born = read_tracks(file, self.sampling.path)
        birth = np.searchsorted(self.sampling.sampled, born)
        keep = birth < self._settings.frames
        if not keep.any():
            raise VideoError(f"{file} has no point that is ever visible")
        return self._arrays(xy[:, keep] / np.array(self._size, np.float32), visible[:, keep], birth[keep])

    def _arrays(self, xy: np.ndarray, visible: np.ndarray, birth: np.ndarray) -> dict[str, np.ndarray]:
        """From xy [S, P, 2] in fractions of the frame, visible [S, P] and birth [P]."""
        stride, steps = self.sampling.stride, np.arange(len(xy))
        path = xy[np.maximum(steps, stride * birth[:, None]), np.arange(len(birth))[:, None]]
        visible = visible.T & (steps >= stride * birth[:, None])
        return {
            "xy": path[:, ::stride] * np.array(self._size, np.float32),
            "visible": visible[:, ::stride],
            "birth": birth,
            "path": (path * PATH_UNITS).round().clip(-(2**15), 2**15 - 1).astype(np.int16),
            "path_visible": visible,
        }


def read_video(
    clips: Sequence[Wanted],
    settings: Settings,
    tracker: Tracker,
    threads: int = 1,
    watchdog: Watchdog = NO_WATCHDOG,
    key_frames: KeyFrames | None = None,
) -> Iterator[Reading]:
    """Reads clips that share one path. Raises VideoError if the video is bad."""
    path = clips[0].source.path
    size_bytes, mtime_ns = fingerprint.size_and_time(path)
    if not size_bytes:
        raise VideoError("the file is empty")
    with_decord = settings.decoder == "decord" and os.path.isfile(path)
    video = DecordFile(path) if with_decord else open_video(path, threads)
    seconds = video.expected_seconds()
    columns = {
        "source_bytes": size_bytes,
        "source_mtime_ns": mtime_ns,
        "source_sha256": fingerprint.content_sha256(path, watchdog.alive),
        "made_with": video.decoder,
    }

    def one_pass(wanted: Sequence[Wanted], seconds: np.ndarray, seen: list[float]) -> Iterator[Reading]:
        """Yields each clip as its last frame goes by, and lists every frame's time in `seen`."""
        planned = []
        for clip in wanted:
            window = clip.source.start_seconds, clip.source.end_seconds
            try:
                planned.append((clip, sample_clip(seconds, *window, settings.frames, tracker.most_frames)))
            except VideoError as error:
                yield Reading(clip, str(error))
        waiting = deque(sorted(planned, key=lambda entry: entry[1].tracked[0]))
        active: list[_ClipReader] = []
        for number, frame in enumerate(video.frames()):
            watchdog.alive()
            seen.append(frame.seconds)
            while waiting and waiting[0][1].tracked[0] == number:
                active.append(_ClipReader(*waiting.popleft(), settings, tracker, key_frames))
            for reader in list(active):
                reader.take(number, frame)
                if number == reader.sampling.tracked[-1]:
                    active.remove(reader)
                    if tracker.most_frames:
                        watchdog.allow(_MODEL_STALL_FACTOR)
                    try:
                        yield reader.finish(seconds, columns)
                    except VideoError as error:
                        yield Reading(reader.wanted, str(error))

    # Packets nearly always count the frames rightly, so a lone clip is read on that guess and the guess is
    # checked. Many windows cannot be held back like that, so their frames are counted first.
    seen: list[float] = []
    held = list(one_pass(clips if len(clips) == 1 else [], seconds, seen))
    if not seen:
        raise VideoError("none of its frames can be decoded")
    if len(seconds) - len(seen) > max(16, len(seconds) // 2):
        raise VideoError(f"it is damaged: only {len(seen)} of its {len(seconds)} frames can be decoded")
    if fingerprint.size_and_time(path) != (size_bytes, mtime_ns):
        raise VideoError("the file changed while it was read")
    if held and len(seen) == len(seconds):
        yield from held
    else:
        # Sorted, because AVI hands B-frames their packets' times.
        yield from one_pass(clips, seconds if len(seen) == len(seconds) else np.sort(seen) - min(seen), [])

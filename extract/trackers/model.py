"""Runs a tracker over a batch. Whichever gives the tracks, the busiest dense flow is cached with them.

Shapes: B clips, T sampled frames, S path steps, N seeds, P points that are kept. Positions are fractions of the frame.
"""

import threading
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import torch

from tats.errors import VideoError
from tats.extract.colour import exact_rgb, small_rgb
from tats.extract.device import upload
from tats.extract.engine.child import Child
from tats.extract.frames import Frames
from tats.extract.sampling import path_stride
from tats.extract.stage import Made, StageModel
from tats.extract.trackers.built_in import CPU_PAIRS, GPU_PAIRS, Tracking, distinct_steps
from tats.extract.trackers.canvas import SIDE
from tats.extract.trackers.external import start_in_child
from tats.extract.trackers.imported import read_tracks, tracks_file
from tats.extract.trackers.overlays import freeze_overlays
from tats.extract.trackers.points import distinct_tracks, seed_grid
from tats.extract.trackers.stage import TrackerStage, last_steps
from tats.extract.trackers.steps import Steps, brighten
from tats.extract.video.reading import Take
from tats.runtime.hardware import core_count
from tats.sources.fingerprint import content_sha256
from tats.store.arrays import PATH_UNITS, Arrays
from tats.store.segment import Entry
from tats.store.statistics import track_statistics


@dataclass(frozen=True)
class _Tracks:
    xy: np.ndarray  # [S, P, 2]
    visible: np.ndarray  # [S, P]
    birth: np.ndarray  # [P], a sampled frame
    columns: Mapping[str, str] = field(default_factory=dict)


class TracksModel(StageModel):
    def __init__(self, stage: TrackerStage) -> None:
        self._stage, self._settings, self._stride = stage, stage.settings, path_stride(stage.settings.frames)
        self._birth = np.repeat(np.arange(self._settings.frames - 1), self._settings.grid**2)
        self._seeds = np.tile(seed_grid(self._settings.grid), (self._settings.frames - 1, 1))

    def _measured(self, frames: Frames, ways: np.ndarray) -> tuple[torch.Tensor, Steps, np.ndarray]:
        """The frames on the canvas, the steps along `ways` [B, S - 1, n + 1], and which is whose [B, S - 1, n]."""
        canvas = brighten(freeze_overlays(frames.converted(partial(small_rgb, side=SIDE)), frames.run_lengths))
        at_once, coarse = frames.at_once(CPU_PAIRS, GPU_PAIRS), self._settings.tracker == "flow-fast"
        return canvas, *distinct_steps(canvas, ways[..., :-1], ways[..., 1:], at_once, coarse=coarse)

    def launch(self, frames: Frames) -> Mapping[str, torch.Tensor]:
        _, steps, pairs = self._measured(frames, np.stack([last_steps(rows) for rows in frames.rows]))
        return {"busiest": steps.busiest[upload(pairs[..., 0], frames.device)]}

    @abstractmethod
    def _tracks(self, frames: Frames, number: int, outputs: Arrays) -> _Tracks: ...

    def collect(self, frames: Frames, outputs: Arrays) -> Sequence[Made]:
        made: list[Made] = []
        for number, take in enumerate(frames.takes):
            try:
                tracks = self._tracks(frames, number, outputs)
            except VideoError as error:
                made.append(error)
                continue
            arrays = self._arrays(take, tracks, outputs["busiest"][number])
            made.append({"tracks": Entry({**tracks.columns, **track_statistics(arrays)}, arrays)})
        return made

    def _arrays(self, take: Take, tracks: _Tracks, busiest: np.ndarray) -> Arrays:
        path, visible, span = np.ascontiguousarray(tracks.xy.swapaxes(0, 1)), tracks.visible.T, take.span
        step_seconds = np.diff(span.seconds_at(last_steps(self._stage.frames(span))))
        per_second = np.ones((len(busiest), 1, 5), np.float32)
        per_second[..., 2:] = 1 / step_seconds.clip(1e-3)[..., None]
        return {
            "xy": path[:, :: self._stride] * np.array(take.size, np.float32),
            "visible": visible[:, :: self._stride],
            "birth": tracks.birth,
            "path": (path * PATH_UNITS).round().clip(-(2**15), 2**15 - 1).astype(np.int16),
            "path_visible": visible,
            "path_seconds": span.seconds_at(span.path(self._settings.frames)),
            "flow": torch.from_numpy(busiest * per_second).half().numpy(),  # Many times faster than numpy's cast.
        }

    def _unborn_waiting(self, xy: np.ndarray, visible: np.ndarray, birth: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        steps, born = np.arange(len(xy))[:, None], self._stride * birth
        return xy[np.maximum(steps, born), np.arange(len(birth))], visible & (steps >= born)


class BuiltInTracks(TracksModel):
    def launch(self, frames: Frames) -> Mapping[str, torch.Tensor]:
        # Shorter ways end with steps that go nowhere, so that all clips reach their path's frames together.
        count = max(rows.shape[1] for rows in frames.rows) - 1
        ways = np.stack([rows[:, np.arange(count + 1).clip(max=rows.shape[1] - 1)] for rows in frames.rows])
        canvas, steps, pairs = self._measured(frames, ways)
        tracking = Tracking(self._seeds, self._birth * self._stride * count, frames.device)
        rows = np.column_stack([ways[:, 0, 0], ways[..., 1:].reshape(len(ways), -1)])
        xy, visible = tracking.completed([*tracking.follow(canvas, rows, steps, pairs.reshape(len(ways), -1))][::count])
        arrivals = ((ways < ways[..., -1:]).sum(axis=2, keepdims=True) - 1).clip(0)
        return {
            "xy": xy.permute(0, 3, 1, 2).contiguous(),
            "visible": visible.mT.contiguous(),
            "keep": distinct_tracks(xy[:, :: self._stride], visible[:, :: self._stride], self._settings.grid),
            "busiest": steps.busiest[upload(np.take_along_axis(pairs, arrivals, axis=2)[..., 0], frames.device)],
        }

    def _tracks(self, frames: Frames, number: int, outputs: Arrays) -> _Tracks:
        keep = outputs["keep"][number]
        return _Tracks(
            outputs["xy"][number][keep].swapaxes(0, 1), outputs["visible"][number][keep].T, self._birth[keep]
        )


class ImportedTracks(TracksModel):
    def _tracks(self, frames: Frames, number: int, outputs: Arrays) -> _Tracks:
        take, count = frames.takes[number], self._settings.frames
        file = tracks_file(str(self._settings.tracker_dir), take.job.source.whole_id)
        xy, visible, born = read_tracks(file, take.span.path(count))
        birth = np.searchsorted(take.span.sampled(count), born)
        if not (keep := birth < count).any():
            raise VideoError(f"{file} has no point that is ever visible")
        xy, visible = self._unborn_waiting(xy[:, keep] / np.array(take.size, np.float32), visible[:, keep], birth[keep])
        return _Tracks(xy, visible, birth[keep], {"tracks_sha256": content_sha256(str(file))})


class ExternalTracks(TracksModel):
    """One child process tracks for all readers. A fault there costs one clip, and the next gets a new process."""

    def __init__(self, stage: TrackerStage, device: torch.device, stall_seconds: float) -> None:
        super().__init__(stage)
        start = partial(start_in_child, stage.settings.tracker, stage.settings.tracker_dir, str(device))
        self._child, self._asking = Child("tracker", start, core_count(), stall_seconds), threading.Lock()

    def interrupt(self) -> None:
        self._child.interrupt()
        if self._asking.acquire(blocking=False):
            self._child.close()
            self._asking.release()

    def _tracks(self, frames: Frames, number: int, outputs: Arrays) -> _Tracks:
        assert self._stage.canvas
        ways, canvas, stride = frames.rows[number], np.array(self._stage.canvas, np.float32), self._stride
        rows = np.unique(ways)
        path = np.searchsorted(rows, [ways[0, 0], *ways[:, -1]])
        queries = np.column_stack([path[::stride][self._birth], self._seeds * canvas])
        with self._asking:
            rgb = frames.converted(partial(exact_rgb, size=self._stage.canvas), rows).cpu().numpy()
            ((xy, visible),) = self._child.ask((rgb, queries))
        xy, visible = self._unborn_waiting(xy[path] / canvas, visible[path], self._birth)
        sampled = torch.from_numpy(xy[None, ::stride]).mT, torch.from_numpy(visible[None, ::stride])
        keep = distinct_tracks(*sampled, self._settings.grid)[0].numpy()
        return _Tracks(xy[:, keep], visible[:, keep], self._birth[keep])

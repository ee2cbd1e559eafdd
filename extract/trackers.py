"""The trackers that extraction can use, behind one interface."""

import importlib
import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol, cast

import cv2
import numpy as np

from tats.errors import TatsError, VideoError, require_choice
from tats.extract import flow
from tats.extract.fingerprint import content_sha256
from tats.extract.upstream import UPSTREAM, TrackFunction, find_weights, import_upstream, load_upstream
from tats.extract.video import Size

MOST_HELD_FRAMES = 200
"""For trackers that take a whole clip. Longer clips are tracked at a lower rate."""
BUILT_IN = ("flow", "flow-fast")
USERS_CANVAS = (512, 384)


class Tracking(Protocol):
    """One clip being tracked. Frames are uint8 RGB at the tracker's canvas size."""

    def push(self, frame: np.ndarray) -> None: ...

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        """xy [K, N, 2] in canvas pixels and visible [K, N], at the K kept steps."""


@dataclass(frozen=True)
class Tracker:
    canvas: Size
    start: Callable[[np.ndarray, np.ndarray], Tracking] | None
    """Takes the queries [N, 3] as (step, x, y) and the steps [K] to keep. None where tracks are imported."""
    most_frames: int | None = None


class _WholeClip:
    """Holds the frames for a tracker that needs them all at once."""

    def __init__(self, track: TrackFunction, queries: np.ndarray, kept_steps: np.ndarray) -> None:
        self._track, self._queries, self._kept_steps = track, queries.astype(np.float32), kept_steps
        self._frames: list[np.ndarray] = []

    def push(self, frame: np.ndarray) -> None:
        self._frames.append(frame)

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        frames = self._frames * 2 if len(self._frames) == 1 else self._frames  # Upstream models need two.
        xy, visible = map(np.asarray, self._track(np.stack(frames), self._queries.copy()))
        shape = (len(frames), len(self._queries))
        if xy.shape != (*shape, 2) or visible.shape != shape:
            raise VideoError(
                f"the tracker returned {list(xy.shape)} and {list(visible.shape)}, not xy {[*shape, 2]} and "
                f"visible {list(shape)}"
            )
        born = self._kept_steps[:, None] >= self._queries[:, 0]
        xy = np.where(born[..., None], xy[self._kept_steps], self._queries[:, 1:]).astype(np.float32)
        if not np.isfinite(xy).all():
            raise VideoError("the tracker returned positions that are not finite")
        return xy, (visible[self._kept_steps] > 0.5) & born


def holds_a_model(name: str) -> bool:
    return name not in (*BUILT_IN, "npz")


def tracker_settings(name: str, folder: str | None) -> dict[str, Any]:
    """What identifies a tracker's output. Also checks, before any work, that it can be loaded."""
    if name in BUILT_IN:
        return {"tracker": name, "tracker_version": flow.VERSION}
    if name in UPSTREAM:
        import_upstream(name, folder)
        return {"tracker": name, "tracker_sha256": content_sha256(str(find_weights(name, folder)))}
    if name == "npz":
        if not folder or not os.path.isdir(folder):
            raise TatsError(f"--tracker npz needs --tracker-dir, a folder with ID.npz for each clip; got {folder}.")
        return {"tracker": name, "tracks_folder": os.path.basename(folder)}
    source = getattr(sys.modules[_users_function(name).__module__], "__file__", None)
    return {"tracker": name, "tracker_sha256": content_sha256(source) if source else None}


def _users_function(name: str) -> TrackFunction:
    module, colon, attribute = name.partition(":")
    if not colon:
        require_choice("--tracker", name, [*BUILT_IN, *UPSTREAM, "npz", "module:callable"])
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        function = getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError) as error:
        raise TatsError(f"Cannot load --tracker {name}: {error}. Its module must be importable from here.") from error
    if not callable(function):
        raise TatsError(f"--tracker {name} is not callable. Name a function of (frames, queries).")
    return cast(TrackFunction, function)


def load_tracker(name: str, folder: str | None = None, device: str = "auto") -> Tracker:
    if not holds_a_model(name):
        return Tracker(flow.CANVAS, None if name == "npz" else partial(flow.FlowTracking, coarse=name == "flow-fast"))
    if name in UPSTREAM:
        track, canvas = load_upstream(name, folder, device), UPSTREAM[name].canvas
    else:
        track = _users_function(name)
        canvas = getattr(track, "canvas", USERS_CANVAS)
    return Tracker(canvas, partial(_WholeClip, track), MOST_HELD_FRAMES)


def track_points(
    frames: np.ndarray, queries: np.ndarray, tracker: str = "flow", tracker_dir: str | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Tracks queries [N, 3], given as (t, x, y), forwards through uint8 RGB frames [L, H, W, 3].

    Returns xy [L, N, 2] in pixels and visible [L, N]. Before frame t a point waits, not visible, at (x, y).
    """
    frames, queries = np.asarray(frames), np.asarray(queries, np.float32)
    if frames.dtype != np.uint8 or frames.ndim != 4 or frames.shape[3] != 3 or not frames.size:
        raise TatsError(f"frames must be uint8 RGB [L, H, W, 3]; got {frames.dtype} {list(frames.shape)}.")
    if queries.ndim != 2 or queries.shape[1] != 3 or not np.isfinite(queries).all():
        raise TatsError(f"queries must be finite numbers [N, 3], as (t, x, y); got shape {list(queries.shape)}.")
    if len(wrong := queries[~np.isin(queries[:, 0], np.arange(len(frames))), 0]):
        raise TatsError(f"A query has t = {wrong[0]:g}; t is a frame number from 0 to {len(frames) - 1}.")
    model = load_tracker(tracker, tracker_dir)
    if model.start is None:
        raise TatsError("The npz tracker only imports tracks during extraction. Name another.")
    to_canvas = np.array(model.canvas, np.float32) / np.array(frames.shape[2:0:-1], np.float32)
    tracking = model.start(np.column_stack([queries[:, 0], queries[:, 1:] * to_canvas]), np.arange(len(frames)))
    shrinks = to_canvas.prod() < 1
    for frame in frames:
        tracking.push(cv2.resize(frame, model.canvas, interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_LINEAR))
    xy, visible = tracking.result()
    return xy / to_canvas, visible

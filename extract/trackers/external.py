"""Trackers that are other people's code: CoTracker, TAPIR, or the user's function. They take one whole clip."""

import inspect
from collections.abc import Iterator, Sequence
from functools import partial
from typing import cast

import numpy as np

from tats.errors import TatsError, VideoError, require_choice
from tats.extract.engine.child import Handler
from tats.extract.engine.watchdog import Watchdog
from tats.extract.trackers.code_identity import code_sha256
from tats.extract.trackers.upstream import UPSTREAM, TrackFunction, find_weights, import_upstream, load_upstream
from tats.extract.video.planes import Size
from tats.runtime.users_code import named_object
from tats.sources.fingerprint import content_sha256

USERS_CANVAS = (512, 384)
_STALL_FACTOR = 30
"""A neural tracker takes a whole clip in one call, which on a CPU lasts minutes."""


def describe_external(name: str, folder: str | None, others: Sequence[str]) -> tuple[str, Size]:
    """What identifies its weights or code, and the size of its frames. `others` are the other valid names."""
    if name in UPSTREAM:
        import_upstream(name, folder)
        return content_sha256(str(find_weights(name, folder))), UPSTREAM[name].canvas
    if ":" not in name:
        require_choice("--tracker", name, [*others, *UPSTREAM, "module:callable"])
    function = _users_function(name)
    width, height = getattr(function, "canvas", USERS_CANVAS)
    return code_sha256(name.partition(":")[0], function), (width, height)


def _users_function(name: str) -> TrackFunction:
    if not callable(function := named_object("--tracker", name)):
        raise TatsError(f"--tracker {name} is not callable. Name a function of (frames, queries).")
    return cast(TrackFunction, function)


def load_external(name: str, folder: str | None, device: str) -> TrackFunction:
    """Its answers are checked, and a point waits at its query until it is born."""
    if name in UPSTREAM:
        return partial(_checked, load_upstream(name, folder, device))
    function = _users_function(name)
    takes_device = "device" in inspect.signature(function).parameters
    return partial(_checked, partial(function, **{"device": device} if takes_device else {}))


def _checked(track: TrackFunction, frames: np.ndarray, queries: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    given = frames.repeat(2, axis=0) if len(frames) == 1 else frames  # Upstream models need two.
    xy, visible = map(np.asarray, track(given, queries.astype(np.float32)))
    shape = (len(given), len(queries))
    if xy.shape != (*shape, 2) or visible.shape != shape:
        raise VideoError(
            f"the tracker returned {list(xy.shape)} and {list(visible.shape)}, not xy {[*shape, 2]} and "
            f"visible {list(shape)}"
        )
    born = np.arange(len(frames))[:, None] >= queries[:, 0]
    xy = np.where(born[..., None], xy[: len(frames)], queries[:, 1:]).astype(np.float32)
    if not np.isfinite(xy).all():
        raise VideoError("the tracker returned positions that are not finite")
    return xy, (visible[: len(frames)] > 0.5) & born


def start_in_child(name: str, folder: str | None, device: str) -> Handler:
    track = load_external(name, folder, device)

    def handle(request: tuple[np.ndarray, np.ndarray], watchdog: Watchdog) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        watchdog.allow(_STALL_FACTOR)
        yield track(*request)

    return handle

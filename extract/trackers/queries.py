"""Tracks points of the caller's choice through frames in memory."""

import numpy as np

from tats.errors import TatsError
from tats.extract.trackers.external import describe_external, load_external
from tats.extract.trackers.stage import BUILT_IN
from tats.extract.video.frame import resized
from tats.extract.video.pictures import ArrayVideo
from tats.runtime.hardware import pick_device

_STRETCH_FRAMES = 64


def track_points(
    frames: np.ndarray, queries: np.ndarray, tracker: str = "flow", tracker_dir: str | None = None, device: str = "auto"
) -> tuple[np.ndarray, np.ndarray]:
    """Tracks queries [N, 3], given as (t, x, y), forwards through uint8 RGB frames [L, H, W, 3].

    Returns xy [L, N, 2] in pixels and visible [L, N]. Before frame t a point waits, not visible, at (x, y).
    """
    frames, queries = ArrayVideo(frames, fps=1).pixels, np.asarray(queries, np.float32)
    if queries.ndim != 2 or queries.shape[1] != 3 or not np.isfinite(queries).all():
        raise TatsError(f"queries must be finite numbers [N, 3], as (t, x, y); got shape {list(queries.shape)}.")
    if len(wrong := queries[~np.isin(queries[:, 0], np.arange(len(frames))), 0]):
        raise TatsError(f"A query has t = {wrong[0]:g}; t is a frame number from 0 to {len(frames) - 1}.")
    if tracker == "npz":
        raise TatsError("The npz tracker only imports tracks during extraction. Name another.")
    size = np.array(frames.shape[2:0:-1], np.float32)
    if tracker in BUILT_IN:
        xy, visible = _built_in(frames, queries[:, 0], queries[:, 1:] / size, device, coarse=tracker == "flow-fast")
        return xy * size, visible
    canvas = describe_external(tracker, tracker_dir, BUILT_IN)[1]
    track, scale = load_external(tracker, tracker_dir, str(pick_device(device))), np.array(canvas, np.float32) / size
    on_canvas = np.column_stack([queries[:, 0], queries[:, 1:] * scale])
    xy, visible = track(np.stack([resized(frame, canvas) for frame in frames]), on_canvas)
    return xy / scale, visible


def _built_in(
    frames: np.ndarray, births: np.ndarray, seeds: np.ndarray, device_name: str, *, coarse: bool
) -> tuple[np.ndarray, np.ndarray]:
    """A stretch at a time, so that only the answer grows with the video."""
    import torch

    from tats.extract.colour import small_rgb
    from tats.extract.device import upload
    from tats.extract.trackers.built_in import CPU_PAIRS, GPU_PAIRS, Tracking, distinct_steps
    from tats.extract.trackers.canvas import SIDE
    from tats.extract.trackers.overlays import freeze_overlays
    from tats.extract.trackers.steps import brighten
    from tats.extract.video.planes import Layout

    device, order, layout = pick_device(device_name), np.argsort(births, kind="stable"), Layout(frames.shape[2:0:-1])
    at_once, parts = CPU_PAIRS if device.type == "cpu" else GPU_PAIRS, []
    with torch.inference_mode():
        tracking = Tracking(seeds[order], births[order], device)
        for start in range(0, max(1, len(frames) - 1), _STRETCH_FRAMES):
            stretch = (upload(frame.reshape(1, -1), device) for frame in frames[start : start + _STRETCH_FRAMES + 1])
            canvas = torch.cat([small_rgb(pixels, layout, SIDE) for pixels in stretch])
            brighten(freeze_overlays(canvas, [len(canvas)]))
            rows = np.arange(len(canvas))[None]
            steps, pairs = distinct_steps(canvas, rows[:, :-1], rows[:, 1:], at_once, coarse=coarse)
            xy, visible = tracking.completed([*tracking.follow(canvas, rows, steps, pairs)][start > 0 :])
            parts.append((xy[0].mT.cpu().numpy(), visible[0].cpu().numpy()))
    places, seen = (np.concatenate(column)[:, np.argsort(order)] for column in zip(*parts, strict=True))
    return places, seen

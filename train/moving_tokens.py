"""Gathers a clip's chosen tokens together with their motion."""

import numpy as np
import torch

from tats.store import Clip
from tats.train.camera import ClipMotion, camera_moves, positions
from tats.train.motion import MovingTats
from tats.train.tokens import along_tracks, on_grid


def gather_moving(clip: Clip, motion: ClipMotion, points: np.ndarray, slots: int, order: np.ndarray) -> MovingTats:
    """`order` [S] lists the path positions to play, in turn. With no slots, the patch grid stands in for points."""
    tats = along_tracks(clip, points, slots) if slots else on_grid(clip)
    slots = tats.live.shape[1]
    filled, used = np.resize(points, slots), np.arange(slots) < len(points)
    xy = positions(clip, filled)
    own = np.diff(xy, axis=0) - camera_moves(xy, motion.camera)
    camera = np.column_stack([motion.camera[:, 2], (motion.camera[:, 0, 0] + motion.camera[:, 1, 1]) / 4])

    direction = np.diff(order)  # -1 in reverse.
    steps = np.minimum(order[1:], order[:-1])
    seconds = np.abs(np.diff(clip.path_seconds[order]))
    visible = clip.path_visible[order][:, filled] & used
    seen = visible[1:] & visible[:-1] & (seconds > 0)[:, None]
    flow, size = clip.flow[steps] * used.any(), np.array(clip.size) / np.sqrt(np.prod(clip.size))
    per_frame = clip.stride
    frames = torch.from_numpy(order[::per_frame] // per_frame)
    return MovingTats(
        codes=tats.codes[frames],
        scale=tats.scale[frames],
        cells=tats.cells[frames],
        live=tats.live[frames],
        visible=torch.from_numpy(visible[::per_frame].copy()),
        salience=_float(motion.salience[filled] * used),
        xy=_float(xy[order[:-1]] * seen[..., None]),
        moves=_float(own[steps] * direction[:, None, None] * seen[..., None]),
        seen=torch.from_numpy(seen),
        step_seconds=_float(seconds),
        camera=_float(camera[steps] * direction[:, None] * used.any()),
        flow_xy=_float(flow[..., :2] * size),
        flow=_float(flow[..., 2:4] * size * direction[:, None, None]),
        flow_weights=_float(flow[..., 4]),
        cls=torch.from_numpy(clip.cls)[frames],
    )


def _float(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32))

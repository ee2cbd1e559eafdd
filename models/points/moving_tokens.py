"""Gathers a clip's tokens together with its chosen points' motion."""

from collections.abc import Sequence

import numpy as np
import torch

from tats.models.encoders import PooledEncoder
from tats.models.model import TokenShape
from tats.models.points.camera import ClipMotion, camera_moves, positions
from tats.models.points.motion import MovingTats
from tats.models.points.playing import AS_FILMED, Playing
from tats.models.points.tokens import grid_cells, track_cells
from tats.store import Clip


def gather_moving(
    clip: Clip,
    motion: ClipMotion,
    points: np.ndarray,
    slots: int,
    encoders: Sequence[PooledEncoder] = (),
    playing: Playing = AS_FILMED,
) -> MovingTats:
    """With no slots, the patch grid stands in for points."""
    cells, live = track_cells(clip, points, slots) if slots else grid_cells(clip)
    slots = live.shape[1]
    filled, used = np.resize(points, slots), np.arange(slots) < len(points)
    xy, sides = positions(clip, filled), np.array([-1 if playing.mirrored else 1, 1])
    own = np.diff(xy, axis=0) - camera_moves(xy, motion.camera)

    way = -1 if playing.backwards else 1
    seconds, visible = np.diff(clip.path_seconds)[::way] / playing.speed, clip.path_visible[::way, filled] & used
    seen = visible[1:] & visible[:-1] & (seconds > 0)[:, None]
    flow, size = clip.flow[::way] * used.any(), sides * clip.size / np.sqrt(np.prod(clip.size))
    return MovingTats(
        codes=torch.from_numpy(np.require(clip.codes[::way], requirements=["C", "W"])).flatten(1, 2),
        scale=_float(clip.scale[::way]).flatten(1),
        cls=_float(clip.cls[::way]),
        pooled=pooled_units(clip, encoders),
        focus=torch.ones(clip.scale.shape).flatten(1),
        cells=torch.from_numpy(cells[::way].copy()),
        live=torch.from_numpy(live[::way].copy()),
        visible=torch.from_numpy(visible[:: clip.stride].copy()),
        salience=_float(motion.salience[filled] * used),
        xy=_float(xy[::way][:-1] * sides * seen[..., None]),
        moves=_float(own[::way] * way * sides * seen[..., None]),
        seen=torch.from_numpy(seen),
        step_seconds=_float(seconds),
        flow_xy=_float(flow[..., :2] * size),
        flow=_float(flow[..., 2:4] * size * way * playing.speed),
        flow_weights=_float(flow[..., 4]),
    )


def pooled_units(clip: Clip, encoders: Sequence[PooledEncoder]) -> torch.Tensor:
    """A unit vector for each encoder, side by side."""
    held = {one.features: one.vectors for one in clip.pooled.values()}
    return torch.cat([torch.zeros(0), *(mean_unit(held[encoder.features.name]) for encoder in encoders)])


def mean_unit(vectors: np.ndarray) -> torch.Tensor:
    return torch.nn.functional.normalize(torch.nn.functional.normalize(_float(vectors)).mean(dim=0), dim=0)


def blank_tats(shape: TokenShape, pooled_channels: int) -> MovingTats:
    """A batch of one clip in which nothing is seen. It shows what shape each stream has."""
    frames, steps = shape.frames, 3 * (shape.frames - 1)
    by_frame, by_step = torch.zeros(1, frames, 1), torch.zeros(1, steps, 1)
    vectors, patches = torch.zeros(1, steps, 1, 2), torch.zeros(1, frames, shape.patches)
    return MovingTats(
        codes=torch.zeros(1, frames, shape.patches, shape.channels, dtype=torch.int8),
        scale=patches,
        cls=torch.zeros(1, frames, shape.channels),
        pooled=torch.zeros(1, pooled_channels),
        focus=patches,
        cells=by_frame.long(),
        live=by_frame.bool(),
        visible=by_frame.bool(),
        salience=by_frame[:, 0],
        xy=vectors,
        moves=vectors,
        seen=by_step.bool(),
        step_seconds=by_step[..., 0],
        flow_xy=vectors,
        flow=vectors,
        flow_weights=by_step,
    )


def _float(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32, order="C"))

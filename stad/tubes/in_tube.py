"""Restricts a clip's tracks, flow and tokens to one actor's tube.

Shapes: T sampled frames, S path steps, P points. Boxes are centres and sizes in fractions of the frame.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from tats.models.points.camera import ClipMotion, analyse_motion
from tats.models.points.motion import MovingTats
from tats.models.points.moving_tokens import gather_moving
from tats.models.points.selection import USUAL_POINTS, select_points
from tats.stad.tubes.actors import Actor
from tats.stad.tubes.tube import interpolated
from tats.store import Clip, Queries

_REACH = 1.3
"""In half sides of the box: what a person holds or kicks counts too."""


@dataclass(frozen=True)
class InTube:
    clip: Clip
    """With flow outside the tube weighed zero."""
    motion: ClipMotion
    """With hardly any salience outside the tube."""
    actor: Actor
    boxes: np.ndarray
    """[S + 1, 4], at each position of the paths."""
    flow_share: float
    """The share of the clip's flow that lies in the tube."""

    def tats(self) -> MovingTats:
        """What the few-shot model takes for a whole clip."""
        points = select_points(self.clip, USUAL_POINTS, np.random.default_rng(0), self.motion.salience)
        shares = patch_shares(self)[0]
        focus = torch.tensor(shares / shares.max(axis=1, keepdims=True), dtype=torch.float32)
        return replace(gather_moving(self.clip, self.motion, points, USUAL_POINTS.points), focus=focus)


def box_places(xy: np.ndarray, boxes: np.ndarray) -> np.ndarray:
    """Fractions of the frame [S, P, 2] in terms of each step's box, whose edges are near -1 and 1."""
    return np.asarray((xy - boxes[:, None, :2]) / (boxes[:, None, 2:] / 2 + 0.015), np.float32)


def in_tube(clip: Clip, motion: ClipMotion, seconds: np.ndarray, actor: Actor) -> InTube:
    """`seconds` are those of the actor's boxes."""
    boxes = interpolated(clip.path_seconds, seconds, actor.boxes).astype(np.float32)
    within = (np.abs(box_places(clip.paths / clip.size, boxes)) <= _REACH).all(axis=-1) & clip.path_visible
    stays = within.sum(axis=0) / clip.path_visible.sum(axis=0).clip(1)
    flow = clip.flow.copy()
    flow[..., 4] *= (np.abs(box_places(flow[..., :2], boxes[:-1])) <= _REACH).all(axis=-1)
    own = ClipMotion(motion.camera, (motion.salience * (stays**2 + 1e-3)).astype(np.float32))
    flow_share = float(flow[..., 4].sum() / (clip.flow[..., 4].sum() + 1e-9))
    return InTube(replace(clip, flow=flow), own, actor, boxes, flow_share)


def tubes_of(clip: Clip, window: Queries, actors: Sequence[Actor]) -> list[InTube]:
    motion = analyse_motion(clip)
    return [in_tube(clip, motion, window.seconds, actor) for actor in actors]


def patch_shares(tube: InTube) -> tuple[np.ndarray, np.ndarray]:
    """For each sampled frame and patch [T, rows * cols]: its share of the box, and its height within it."""
    _, rows, cols, _ = tube.clip.codes.shape
    centres = np.stack(np.meshgrid((np.arange(cols) + 0.5) / cols, (np.arange(rows) + 0.5) / rows), -1).reshape(-1, 2)
    centres = tube.clip.region[:2] + centres * tube.clip.region[2:]
    boxes = tube.boxes[:: tube.clip.stride]
    x, y = np.moveaxis(box_places(centres, boxes + np.array([0, 0, 0.5 / cols, 0.5 / rows])), -1, 0)
    shares = np.exp(-(x**4) - y**4 / 2) + 1e-12
    return shares / shares.sum(axis=1, keepdims=True), y


def prominence(tubes: Sequence[InTube]) -> np.ndarray:
    """[actors, 5] logarithms: how clearly a person, how large, how large beside the others, how busy, how central."""
    presence = np.array([tube.actor.presence.mean() for tube in tubes]) + 1e-3
    area = np.array([tube.boxes[:, 2:].prod(axis=1).mean() for tube in tubes]) + 1e-4
    flow_share = np.array([tube.flow_share for tube in tubes]) + 0.02
    central = np.array([1.05 - 2 * np.abs(tube.boxes[:, 0] - 0.5).mean() for tube in tubes]).clip(0.05)
    return np.log(np.column_stack([presence, area, area / (area * presence).max(), flow_share, central]))

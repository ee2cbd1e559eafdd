"""The built-in tracker: chained dense flow, checked backwards and against each point's look.

Shapes: N points, K candidate positions. Distances are in pixels of the canvas.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from tats.extract.busy import SAMPLES, busiest_flow

CANVAS = (256, 256)
VERSION = 1
"""Part of the feature set's settings. Raise it with any change that moves a track."""

_ANGLES = np.arange(8) * np.pi / 4
_RING = np.stack([np.cos(_ANGLES), np.sin(_ANGLES)], axis=1).astype(np.float32)[:, None]  # [8, 1, 2]
_LOOK_OFFSETS = np.array([(0, 0), (2, 0), (-2, 0), (0, 2), (0, -2)], np.float32)
_PROBES = np.stack(np.meshgrid(*(np.arange(8, side, 16, dtype=np.float32) for side in CANVAS)), -1).reshape(-1, 2)
# A look's cost is its mean difference from another in grey levels.
_SAME_LOOK, _OTHER_LOOK = 6.0, 20.0


def _sample(image: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """Bilinear values [..., C] at xy [..., 2]. Pixel i spans i to i + 1."""
    flat = xy.reshape(-1, 2) - np.float32(0.5)
    side = 1024  # OpenCV limits a map's width and height.
    padded = np.zeros((-(-max(len(flat), 1) // side) * side, 2), np.float32)
    padded[: len(flat)] = flat
    values = cv2.remap(image, padded.reshape(-1, side, 2), None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return values.reshape(-1, image.shape[2])[: len(flat)].reshape(*xy.shape[:-1], image.shape[2])


def _look(colour: np.ndarray, xy: np.ndarray) -> np.ndarray:
    """[..., 15]: the colours at and around each position."""
    return _sample(colour, xy[..., None, :] + _LOOK_OFFSETS).reshape(*xy.shape[:-1], 15)


def _cost(look: np.ndarray, other: np.ndarray) -> np.ndarray:
    return np.abs(look - other) @ np.full(15, 1 / 15, np.float32)


def _length(vectors: np.ndarray) -> np.ndarray:
    return np.hypot(vectors[..., 0], vectors[..., 1])


def _dense_flow(scale: int, patch: int, stride: int) -> cv2.DISOpticalFlow:
    flow = cv2.DISOpticalFlow.create(cv2.DISOpticalFlow_PRESET_FAST)
    flow.setFinestScale(scale)
    flow.setPatchSize(patch)
    flow.setPatchStride(stride)
    flow.setVariationalRefinementIterations(0)  # Its smoothing pulls thin limbs into the background's motion.
    return flow


@dataclass(frozen=True)
class _Step:
    """From one frame to the next."""

    forward: np.ndarray
    backward: np.ndarray
    before: np.ndarray
    after: np.ndarray

    def consistent(self, xy: np.ndarray, move: np.ndarray) -> np.ndarray:
        return _length(move + _sample(self.backward, xy + move)) < 1.5 + 0.25 * _length(move)

    def is_cut(self) -> bool:
        """Flow that neither comes back nor explains the new picture."""
        move = _sample(self.forward, _PROBES)
        before, after = _look(self.before, _PROBES), _look(self.after, _PROBES + move)
        cost = _cost(before, after)
        unexplained = cost.mean() / (_cost(before, before.mean(axis=0)).mean() + 4)
        return bool(unexplained > 1.0 or (unexplained > 0.3 and self.consistent(_PROBES, move).mean() < 0.35))

    def camera(self) -> np.ndarray:
        """[2, 3]: takes (x, y, 1) to the move that most of the picture agrees with."""
        affine, _ = cv2.estimateAffine2D(
            _PROBES, _PROBES + _sample(self.forward, _PROBES), method=cv2.LMEDS, maxIters=50, refineIters=2
        )
        return np.zeros((2, 3)) if affine is None else affine - np.eye(2, 3)


class FlowTracking:
    """Follows queries [N, 3] as (t, x, y) through frames pushed one at a time, in constant memory."""

    def __init__(self, queries: np.ndarray, kept_steps: np.ndarray, *, coarse: bool = False) -> None:
        """`coarse` finds the flow at a quarter of the canvas's side, and not at half."""
        self._birth = queries[:, 0].astype(np.int64)
        self._xy = queries[:, 1:].astype(np.float32)
        self._visible = np.zeros(len(queries), bool)
        self._alive = np.zeros(len(queries), bool)
        # The last trusted move less the camera's, the look when last visible, and the look at birth.
        self._own_move = np.zeros_like(self._xy)
        self._last_look = np.zeros((len(queries), 15), np.float32)
        self._first_look = np.zeros_like(self._last_look)
        self._steps_at_rest = np.zeros(len(queries), np.int64)
        self._forward, self._backward = _dense_flow(1 + coarse, 5, 3), _dense_flow(1 + coarse, 8, 4)
        self._previous: tuple[np.ndarray, np.ndarray] | None = None
        self._step = 0
        self._kept_steps = kept_steps
        self._kept_xy = np.zeros((len(kept_steps), *self._xy.shape), np.float32)
        self._kept_visible = np.zeros((len(kept_steps), len(queries)), bool)
        self.busy = np.zeros((len(kept_steps), SAMPLES, 5), np.float32)
        """The busiest flow into each kept step."""

    def push(self, frame: np.ndarray) -> None:
        grey = cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)
        colour = cv2.GaussianBlur(frame, (5, 5), 1).astype(np.float32)
        if self._previous is not None:
            last_grey, last_colour = self._previous
            forward, backward = (
                self._forward.calc(last_grey, grey, None),
                self._backward.calc(grey, last_grey, None),
            )
            step = _Step(forward, backward, last_colour, colour)
            if step.is_cut():
                self._alive[:] = self._visible[:] = False
            else:
                camera = step.camera()
                self._advance(step, camera, np.flatnonzero(self._alive))
                for kept_step in np.flatnonzero(self._kept_steps == self._step)[:1]:
                    self.busy[kept_step] = busiest_flow(forward, camera, last_grey, grey)
        born = np.flatnonzero(self._birth == self._step)
        self._alive[born], self._visible[born] = True, _inside(self._xy[born])
        self._first_look[born] = self._last_look[born] = _look(colour, self._xy[born])
        kept = self._kept_steps == self._step
        self._kept_xy[kept], self._kept_visible[kept] = self._xy, self._visible
        self._previous, self._step = (grey, colour), self._step + 1

    def result(self) -> tuple[np.ndarray, np.ndarray]:
        return self._kept_xy, self._kept_visible

    def _advance(self, step: _Step, affine: np.ndarray, points: np.ndarray) -> None:
        xy, was_visible = self._xy[points], self._visible[points]
        last_look, first_look = self._last_look[points], self._first_look[points]
        camera, move = (xy @ affine[:, :2].T + affine[:, 2]).astype(np.float32), _sample(step.forward, xy)
        coasting = camera + self._own_move[points]

        # Near an edge the flow at a point blends two surfaces. Try its neighbours' flow and its own last move.
        look = _look(step.after, xy + move)
        doubt = np.flatnonzero((_cost(look, last_look) + _cost(look, first_look) > 4) | ~was_visible)
        around = _sample(step.forward, xy[doubt] + 4 * _RING)
        moves = np.concatenate([move[None, doubt], coasting[None, doubt], around])  # [K, N, 2]
        looks = _look(step.after, xy[doubt] + moves)
        costs = (_cost(looks, last_look[doubt]) + _cost(looks, first_look[doubt])) / 2
        costs[0] -= 2 * was_visible[doubt]
        costs[1] -= 2 * ~was_visible[doubt]
        best = costs.argmin(axis=0), np.arange(len(doubt))
        move[doubt], look[doubt] = moves[best], looks[best]

        cost = _cost(look, last_look)
        followed = (cost < np.where(was_visible, _OTHER_LOOK, 2 * _SAME_LOOK)) & step.consistent(xy, move)
        visible = (followed | (cost < _SAME_LOOK)) & _inside(xy + move)
        # Covered background stays with the camera, where flow would drag it along with whatever covers it.
        waiting = ~visible & ((self._steps_at_rest[points] >= 2) | ~_inside(xy))
        move[waiting] = np.where(_inside(xy)[:, None], camera, coasting)[waiting]
        at_rest = _length(move - camera) < 0.5
        self._steps_at_rest[points] += visible & at_rest
        self._steps_at_rest[points[visible & ~at_rest]] = 0

        # Drift: step back towards the look at birth where that is clearly nearer.
        drift = np.flatnonzero(~waiting & (_cost(look, first_look) > _SAME_LOOK))
        nudged = _cost(_look(step.after, xy[drift] + move[drift] + 2 * _RING), first_look[drift])
        better = nudged.min(axis=0) < _cost(look[drift], first_look[drift]) - _SAME_LOOK
        self._own_move[points[~waiting]] = (move - camera)[~waiting]
        move[drift[better]] += 2 * _RING[nudged.argmin(axis=0)[better], 0]

        self._xy[points] = xy + move
        self._visible[points] = visible & _inside(xy + move)
        self._last_look[points[visible]] = look[visible]


def _inside(xy: np.ndarray) -> np.ndarray:
    return (xy[:, 0] >= 0) & (xy[:, 1] >= 0) & (xy[:, 0] < CANVAS[0]) & (xy[:, 1] < CANVAS[1])

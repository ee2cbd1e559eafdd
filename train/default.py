"""The default model: motion-weighted streams that need no training, and three more that training adds.

Shapes: B clips, T frames, N point slots, D channels.
"""

import zlib
from collections.abc import Iterable, Iterator
from math import cos, pi

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from tats.hardware import autocast
from tats.store import Clip
from tats.train.actor import ActorModel
from tats.train.block import SpaceTimeBlock, class_head, initialise
from tats.train.camera import ClipMotion, analyse_motion
from tats.train.histograms import ELEVATIONS
from tats.train.model import FewShotModel, TokenShape
from tats.train.motion import HISTOGRAM_BINS, POINT_FEATURES, Motion, MovingTats, describe_motion, motion_histograms
from tats.train.moving_tokens import gather_moving
from tats.train.selection import select_points, steady_rng
from tats.train.settings import PointSettings
from tats.train.streams import STREAMS, ridge_scores, stream_weights

WIDTH = 64
TRAINING_POINTS = 64
# (the actor's streams, the transformer's) as multiples of their usual weights. Level 0 is for runs with no
# validation classes: a transformer trained on a few classes knows little of new ones.
TRUST = ((1, 1), (1, 4), (1, 16), (1, 64), (0, 0))
_SCORE_SCALE = 15
"""Makes the softmax of the scores about as confident as it is right, on held-out classes."""
_REMEMBERED_CLIPS = 100_000


def _pool(weights: torch.Tensor, tokens: torch.Tensor) -> torch.Tensor:
    return (weights[..., None, :] @ tokens)[..., 0, :]


class DefaultModel(FewShotModel):
    cpu_clips = 16
    compares_supports = True
    trust_levels = len(TRUST)
    prior: torch.Tensor

    def __init__(self, shape: TokenShape, points: PointSettings, classes: int, *, reverse: bool = False) -> None:
        """With no training classes this is the training-free model."""
        super().__init__()
        self.points, self.reverse, self.trained = points, reverse, classes > 0
        self._motions: dict[tuple[str, int], ClipMotion] = {}
        self.actor = ActorModel(shape.channels)
        frames, channels = shape.frames, shape.channels
        shapes = {
            "scene": (1, channels),
            "scene_change": (frames, channels),
            "actor_change": (frames, channels),
            "track_change": (frames - 1, channels),
            "trend": (1, channels),
            "directions": (1, ELEVATIONS * channels),
            "rising": (frames, channels),
            **{name: (1, bins) for name, bins in HISTOGRAM_BINS.items()},
            "actor": (1, ELEVATIONS * channels),
            "parts": (1, self.actor.parts.shape[1] ** 2),
            "transformer": (frames, WIDTH),
        }
        self.streams = [stream for stream in STREAMS if self.trained or not stream.learnt]
        self.stream_shapes = [shapes[stream.name] for stream in self.streams]
        self.register_buffer("prior", torch.zeros(2, len(self.streams)))
        self.set_trust(0)
        if self.trained:
            self.look = nn.Linear(channels, WIDTH)
            self.frame_embedding = nn.Parameter(torch.zeros(frames, 1, WIDTH))
            self.block = SpaceTimeBlock(WIDTH, heads=2, hidden=2 * WIDTH)
            self.head = class_head(WIDTH, classes)
            self.apply(initialise)
            self.move = nn.Sequential(nn.Linear(POINT_FEATURES, WIDTH), nn.GELU(), nn.Linear(WIDTH, WIDTH))

    def set_trust(self, level: int) -> None:
        actor, transformer = TRUST[level]
        factors = {"actor": actor, "parts": actor, "transformer": transformer}
        for number, stream in enumerate(self.streams):
            self.prior[:, number] = torch.tensor([stream.varied, stream.shared]) * factors.get(stream.name, 1)

    def motion_of(self, clip: Clip, *, remember: bool) -> ClipMotion:
        key = (clip.id, zlib.crc32(clip.tracks.tobytes()))
        motion = self._motions.get(key) or analyse_motion(clip)
        if remember and len(self._motions) < _REMEMBERED_CLIPS:
            self._motions[key] = motion
        return motion

    def prepare(self, clip: Clip, rng: np.random.Generator, *, augment: bool) -> MovingTats:
        motion = self.motion_of(clip, remember=augment)
        salience, order, points = motion.salience, np.arange(len(clip.paths)), self.points
        if augment:
            # A fresh few of the moving points each time: cheaper, and the transformer cannot learn them by heart.
            salience = salience * np.exp(rng.normal(size=len(salience)))
            points = points.changed(min(points.points, TRAINING_POINTS))
            if self.reverse and rng.random() < 0.5:
                order = order[::-1]
        return gather_moving(clip, motion, select_points(clip, points, rng, salience), points.points, order)

    def point_weights(self, clip: Clip) -> np.ndarray:
        weights, points = np.zeros(len(clip.birth)), select_points(clip, self.points, steady_rng(clip))
        shares = describe_motion(MovingTats.stack([self.prepare(clip, steady_rng(clip), augment=False)])).shares
        weights[points] = shares[0].mean(dim=0)[: len(points)].numpy() + 1e-30
        return weights

    def likeness(self, similarities: torch.Tensor) -> torch.Tensor:
        return similarities @ functional.normalize(self.prior, p=1).mean(dim=0)

    def calibrate(self, clips: Iterable[Clip]) -> None:
        def frames() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
            for clip in clips:
                tats = self.prepare(clip, np.random.default_rng(0), augment=False)
                tokens = torch.from_numpy(clip.codes * clip.scale[..., None]).flatten(1, 2)
                shares = torch.zeros(tokens.shape[:2]).scatter_add(
                    1, tats.cells, describe_motion(MovingTats.stack([tats])).shares[0]
                )
                yield from zip(tokens[1::3], shares[1::3], strict=True)

        self.actor.fit(frames())

    def forward(self, batch: MovingTats) -> tuple[torch.Tensor, torch.Tensor]:
        with autocast(batch.live.device, torch.float32):
            motion = describe_motion(batch)
        return self._transform(batch, batch.tokens(), motion)

    def _transform(self, batch: MovingTats, tokens: torch.Tensor, motion: Motion) -> tuple[torch.Tensor, torch.Tensor]:
        inputs = 0.5 * self.look(tokens) + self.move(motion.points) + self.frame_embedding
        outputs, cls = self.block(inputs, batch.live)
        return functional.normalize(_pool(motion.shares.sqrt(), outputs).float(), dim=-1), self.head(cls)

    def embed(self, batch: MovingTats) -> torch.Tensor:
        tokens, motion = batch.tokens(), describe_motion(batch)
        every_token, elevations, shares = tokens.flatten(1, 2), motion.elevations, motion.shares
        moving, lasting = _pool(shares, tokens), shares[:, 1:] * batch.live[:, :-1]
        change = _pool(lasting, tokens[:, 1:]) - _pool(lasting, tokens[:, :-1])
        of_tokens = {
            "actor_change": moving - moving.mean(dim=1, keepdim=True),
            "track_change": change,
            "trend": change.sum(dim=1),
            "directions": elevations.flatten(1, 2).mT @ every_token,
            "rising": _pool(elevations[..., :2].sum(dim=-1) - elevations[..., 3:].sum(dim=-1), tokens),
        }
        streams = {
            "scene": batch.cls.mean(dim=1),
            "scene_change": batch.cls - batch.cls.mean(dim=1, keepdim=True),
            **{name: pooled @ self.actor.soften if self.trained else pooled for name, pooled in of_tokens.items()},
            **motion_histograms(batch, motion),
        }
        if self.trained:
            on_actor, centred = self.actor(tokens, batch.live), every_token - self.actor.mean
            # The 1 lets the actor's still parts count too.
            weights = (elevations / elevations.mean((1, 2, 3), keepdim=True).clamp_min(1e-9) + 1) * on_actor[..., None]
            streams["actor"] = weights.flatten(1, 2).mT @ centred @ self.actor.whiten
            parts = centred @ self.actor.parts
            pairs = (parts * ((on_actor * shares).sqrt() + on_actor).flatten(1)[..., None]).mT @ parts
            streams["parts"] = pairs.sign() * pairs.abs().sqrt()
            streams["transformer"] = self._transform(batch, tokens, motion)[0]
        # The floor keeps the rounding noise of a still clip from becoming a unit vector.
        units = (
            functional.normalize(streams[stream.name].reshape(len(tokens), *shape), dim=-1, eps=1e-3).flatten(1)
            for stream, shape in zip(self.streams, self.stream_shapes, strict=True)
        )
        return torch.cat(list(units), dim=1)

    def combine(
        self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        weights = stream_weights(among, support_class, self.prior)[:, None, None]
        return (across * weights).sum(dim=-1), (among * weights).sum(dim=-1)

    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        return _SCORE_SCALE * ridge_scores(across, among, support_class)

    def learning_rate_factor(self, fraction_done: float) -> float:
        return min(0.1 + fraction_done / 0.05, (1 + cos(pi * fraction_done)) / 2)

"""The default model: streams, a mixer and a head. It needs no training, and training sharpens it and adds a stream.

Shapes: B clips, E episodes, Q queries, S support clips, W classes, T frames.
"""

import zlib
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from math import cos, pi

import numpy as np
import torch

from tats.models.distance import episode_logits
from tats.models.encoders import PooledEncoder
from tats.models.head import mixed, mixed_scores
from tats.models.mixer import Mixer
from tats.models.model import FewShotModel, TokenShape, compute_dtype
from tats.models.names import name_logits
from tats.models.points.camera import ClipMotion, analyse_motion
from tats.models.points.motion import MovingTats, describe_motion
from tats.models.points.moving_tokens import blank_tats, gather_moving
from tats.models.points.playing import AS_FILMED, Playing
from tats.models.points.selection import PointSettings, select_points, steady_rng
from tats.models.streams import STREAMS, Evidence, looks
from tats.models.streams.actor import ActorModel
from tats.models.streams.transformer import NARROWEST, Transformer
from tats.runtime.hardware import autocast
from tats.store import Clip

TRAINED_STREAMS = (*(stream.key for stream in STREAMS), "transformer/1")
_REMEMBERED_CLIPS = 100_000


class DefaultModel(FewShotModel):
    cpu_clips = 4
    compares_supports = True
    takes_copies = True

    def __init__(
        self,
        shape: TokenShape,
        points: PointSettings,
        classes: int,
        encoders: Sequence[PooledEncoder] = (),
        width: int = NARROWEST,
        streams: Collection[str] = TRAINED_STREAMS,
    ) -> None:
        """With no training classes this is the training-free model. `streams` are keys."""
        super().__init__()
        self.points, self.encoders = points, encoders
        self._training_points = width  # More capacity has use for more points.
        self._motions: dict[tuple[str, int], ClipMotion] = {}
        self.actor = ActorModel(shape.channels) if classes else None
        self.transformer = Transformer(shape, width, classes) if classes else None
        self.streams = [stream for stream in STREAMS if stream.key in streams]
        names, further = [*(stream.name for stream in self.streams), "transformer"], [one.unrelated for one in encoders]
        self.mixer = Mixer(names if classes else names[:-1], shape.unrelated, further, known=names)
        with torch.no_grad():
            blank = self._described(blank_tats(shape, sum(encoder.channels for encoder in encoders)))[0]
        self.stream_shapes = [(part.shape[1], part.shape[2]) for part in blank]

    def motion_of(self, clip: Clip, *, remember: bool) -> ClipMotion:
        key = (clip.id, zlib.crc32(clip.tracks.tobytes()))
        motion = self._motions.get(key) or analyse_motion(clip)
        if remember and len(self._motions) < _REMEMBERED_CLIPS:
            self._motions[key] = motion
        return motion

    def prepare(
        self, clip: Clip, rng: np.random.Generator, *, augment: bool, playing: Playing = AS_FILMED
    ) -> MovingTats:
        motion = self.motion_of(clip, remember=augment)
        salience, points = motion.salience, self.points
        if augment:
            # A fresh few of the moving points each time: cheaper, and the transformer cannot learn them by heart.
            salience = salience * np.exp(rng.normal(size=len(salience)))
            points = points.changed(min(points.points, self._training_points))
        chosen = select_points(clip, points, rng, salience)
        return gather_moving(clip, motion, chosen, points.points, self.encoders, playing)

    def point_weights(self, clip: Clip) -> np.ndarray:
        weights, points = np.zeros(len(clip.birth)), select_points(clip, self.points, steady_rng(clip))
        shares = describe_motion(MovingTats.stack([self.prepare(clip, steady_rng(clip), augment=False)])).shares
        weights[points] = shares[0].mean(dim=0)[: len(points)].numpy() + 1e-30
        return weights

    @torch.no_grad()
    def calibrate(self, clips: Callable[[], Iterable[Clip]]) -> None:
        if not (actors := self.actor):
            return

        def seen() -> Iterator[tuple[Clip, MovingTats]]:
            for clip in clips():
                yield clip, MovingTats.stack([self.prepare(clip, steady_rng(clip), augment=False)])

        def frames() -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
            for one in (Evidence(batch) for _, batch in seen()):
                yield from zip(one.patches[0, 1::3], one.tracked_shares[0, 1::3], strict=True)

        device = actors.probe.device
        actors.cpu().fit(frames())
        labels, vectors = zip(
            *((str(clip.label), looks.plain_look(Evidence(batch, actors))) for clip, batch in seen()), strict=True
        )
        actors.fit_looks(torch.cat(vectors), torch.from_numpy(np.unique(labels, return_inverse=True)[1]))
        actors.to(device)

    def _described(self, batch: MovingTats) -> tuple[list[torch.Tensor], torch.Tensor]:
        """Each stream [B, vectors, width], and logits [B, training classes]."""
        seen, class_logits = Evidence(batch, self.actor), batch.pooled[:, :0]
        parts = [stream.describe(seen) for stream in (*looks.CUES, *self.streams)]
        if self.transformer:
            with autocast(batch.live.device, compute_dtype(batch.live.device)):
                frames, class_logits = self.transformer(seen)
            parts.append(frames)
        if self.encoders:
            parts += batch.pooled.split([encoder.channels for encoder in self.encoders], dim=1)
        return [part if part.ndim == 3 else part[:, None] for part in parts], class_logits.float()

    def forward(self, batch: MovingTats) -> tuple[torch.Tensor, torch.Tensor]:
        parts, class_logits = self._described(batch)
        return torch.cat([part.flatten(1) for part in parts], dim=1), class_logits

    def logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        return mixed_scores(self.mixer, self.mixer.read(among, support_class), across, among, support_class)

    def head_scores(self, logits: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        return logits / self.mixer.scale(self.mixer.read(among, support_class), support_class)

    def named(self, of_queries: torch.Tensor, of_supports: torch.Tensor, support_class: torch.Tensor) -> torch.Tensor:
        return name_logits(of_queries, of_supports, support_class, self.mixer.names)

    def head_logits(self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor) -> list[torch.Tensor]:
        """The transformer also answers alone. Otherwise it would learn nothing of what other streams know."""
        place = 2 + self.mixer.streams.index("transformer")
        alone = episode_logits(2 * (1 - across[..., place]), support_class, frames=self.stream_shapes[place][0])
        return [self.logits(across, among, support_class), alone]

    def likeness(
        self, across: torch.Tensor, among: torch.Tensor, support_class: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        weights = self.mixer(self.mixer.read(among, support_class))
        # Nothing is less like a clip than an unrelated one, or a still clip would lie halfway between opposites.
        return mixed(across.relu(), weights), mixed(among.relu(), weights)

    def learning_rate_factor(self, fraction_done: float) -> float:
        return min(0.1 + fraction_done / 0.05, (1 + cos(pi * fraction_done)) / 2)

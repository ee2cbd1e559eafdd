"""Finds and labels tubes of new actions from example clips with no boxes, and with no training."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d

from tats.models.points.motion import MovingTats
from tats.stad.tubes.actors import Actor, find_actors
from tats.stad.tubes.inside import InTube, prominence, tubes_of
from tats.stad.tubes.trimming import Scored
from tats.stad.tubes.tube import interpolated, to_pixels
from tats.store import Clip, FeatureSet, Queries
from tats.train.run import untrained_model
from tats.train.scoring import all_similarities

# A logistic fit of who is the annotated actor, on the training videos of JHMDB's few-shot training classes.
_PROMINENCE_WEIGHTS, _PROMINENCE_BIAS = np.array([4.0, 0.2, 2.0, 0.9, 1.6]), 4.4
_CLEAR_PERSON = 0.15
_SURENESS = 0.55
"""The scores are calibrated on whole clips. A tube may hold the wrong person, in an example too."""
_LEAST_FLOW = 0.02
"""Summed over a step's samples, in frame sizes. Sensor noise stays below it."""


@dataclass(frozen=True)
class Described:
    frames: np.ndarray
    boxes: np.ndarray
    acting: np.ndarray
    """[actors, F], the chance that each does anything worth a label."""
    embeddings: torch.Tensor

    @property
    def main_actor(self) -> torch.Tensor:
        return self.embeddings[self.acting.mean(axis=1).argmax()]


def steadied(actor: Actor) -> np.ndarray:
    return np.asarray(gaussian_filter1d(actor.boxes, 1.0, axis=0, mode="nearest"))


def _whatever_moves(clip: Clip, window: Queries, unclear: Actor) -> Actor:
    """Stands in where COCO sees no person: an animal, a robot, a drawing."""
    xy, weights = clip.flow[..., :2], clip.flow[..., 4:]
    count, first, second = (gaussian_filter1d((weights * xy**power).sum(axis=1), 3, axis=0) for power in range(3))
    centre = first / (count + 1e-12)
    sides = 4 * np.sqrt((second / (count + 1e-12) - centre**2).clip(0)) + 0.05
    boxes = interpolated(window.seconds, clip.path_seconds[1:], np.column_stack([centre, sides]))
    presence = np.full(len(boxes), 1.0 if count.mean() >= _LEAST_FLOW else 0.0)
    return Actor(boxes.astype(np.float32), presence, unclear.queries)


def _acting(tubes: Sequence[InTube]) -> np.ndarray:
    # The fit knows one actor to a video. The root keeps a quiet actor beside a lively one from being lost.
    chance = (1 + np.exp(-prominence(tubes) @ _PROMINENCE_WEIGHTS - _PROMINENCE_BIAS)) ** -0.5
    presence = gaussian_filter1d(np.stack([tube.actor.presence for tube in tubes]), 5, axis=1, mode="nearest")
    return np.asarray(chance[:, None] * (3 * presence / (presence.max(axis=1, keepdims=True) + 1e-9)).clip(max=1))


class FewShotDetector:
    def __init__(self, tokens: FeatureSet, refine: Callable[[Actor], np.ndarray] = steadied) -> None:
        self._model, self._refine = untrained_model(tokens), refine
        self.labels: list[str] = []

    @torch.no_grad()
    def describe(self, clip: Clip, window: Queries) -> Described:
        actors, refine = find_actors(window), self._refine
        if actors[0].presence.mean() < _CLEAR_PERSON:
            actors, refine = [_whatever_moves(clip, window, actors[0])], steadied
        tubes = tubes_of(clip, window, actors)
        boxes = to_pixels(np.stack([refine(actor) for actor in actors]), window.size)
        embeddings = self._model.embed(MovingTats.stack([tube.tats() for tube in tubes]))
        return Described(window.frame_indices + 1, boxes, _acting(tubes), embeddings)

    def learn(self, examples: Sequence[tuple[str, Described]]) -> None:
        """Each example's most prominent actor is taken to show its label."""
        self.labels = sorted({label for label, _ in examples})
        self._classes = torch.tensor([self.labels.index(label) for label, _ in examples])
        self._support = torch.stack([example.main_actor for _, example in examples])
        self._among = all_similarities(self._model, self._support, self._support)[None]

    @torch.no_grad()
    def scored(self, window: Described) -> Scored:
        across = all_similarities(self._model, window.embeddings, self._support)[None]
        logits = _SURENESS * self._model.logits(across, self._among, self._classes)
        return Scored(window.frames, window.boxes, window.acting[..., None] * logits[0].softmax(dim=1).numpy()[:, None])

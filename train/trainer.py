"""Episodic training: the episodes, their losses, and validation."""

import os
from collections.abc import Iterator, Sequence
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tats.errors import TatsError
from tats.models.encoders import PooledEncoder
from tats.models.model import FewShotModel, compute_dtype
from tats.models.own import is_own
from tats.models.points.tokens import Tensors
from tats.store import Store
from tats.train.data.cache import ClipCache
from tats.train.data.copies import TrainingEpisode, with_copies
from tats.train.data.episodes import Pool, draw_episodes, training_episode
from tats.train.data.loader import Request, load_batches
from tats.train.loop import Loop, Measured, Schedule
from tats.train.ranks import Ranks
from tats.train.run import RunSettings, seeded
from tats.train.runs.checkpoints import MODEL, save_tensors
from tats.train.scoring import embed_clips, score_episodes
from tats.train.settings import EpisodeShape

VALIDATIONS = 10
VALIDATION_EPISODES = 2000
CALIBRATION_CLIPS = 2000
_FEW_CLASSES, _MOST_MIXER_PACE = 12, 20


def seeded_model(settings: RunSettings, encoders: Sequence[PooledEncoder]) -> FewShotModel:
    with seeded(settings.seed):
        model = settings.build_model(encoders, [settings.recipe.name])
    if not any(weight.requires_grad for weight in model.parameters()):
        name = settings.recipe.name
        raise TatsError(f"--recipe {name} has no parameters to train. Score it with `tats eval --recipe {name}`.")
    return model


class Trainer(Loop):
    unit, remedy = "episode", "Check the store with --verify."

    def __init__(
        self,
        store: Store,
        model: FewShotModel,
        settings: RunSettings,
        pool: Pool,
        val: Pool,
        schedule: Schedule,
        ranks: Ranks,
    ) -> None:
        self.store = ClipCache(store, processes=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        assert schedule.run
        self.settings, self.pool, self.val, self._kept = settings, pool, val, schedule.run / MODEL
        self.model = model.to(ranks.device)
        if is_own(settings.recipe.name):
            self.remedy = f"Check {settings.recipe.name} for a division by zero, or lower its learning_rate."
        # A few classes would only teach the mixer to trust a transformer that knows them by heart.
        mixer_pace = min(_MOST_MIXER_PACE, (len(pool.classes) / _FEW_CLASSES) ** 2)
        kinds: dict[tuple[float, float], list[torch.Tensor]] = {}
        for name, weight in self.model.named_parameters():
            decay = settings.recipe.weight_decay * (name.endswith("weight") and weight.ndim > 1)
            kinds.setdefault((decay, mixer_pace if name.startswith("mixer.") else 1), []).append(weight)
        groups = [
            {"params": kinds[decay, pace], "weight_decay": decay, "pace": pace}
            for decay, pace in sorted(kinds, reverse=True)
        ]
        optimiser = torch.optim.AdamW(groups, settings.recipe.learning_rate, fused=ranks.device.type != "mps")
        super().__init__(self.model, optimiser, schedule, ranks)
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=compute_dtype(ranks.device) == torch.float16)
        if self.restored.get("scaler"):
            self.scaler.load_state_dict(self.restored["scaler"])
        self.best: dict[str, Any] | None = self.restored.get("best")
        self._class_of = pool.class_of
        self._milestones = {-(-schedule.steps * tenth // VALIDATIONS) for tenth in range(1, VALIDATIONS + 1)}

    def _seed(self, step: int) -> tuple[int, ...]:
        return self.settings.seed, step, self.ranks.rank

    def episode(self, step: int) -> TrainingEpisode:
        drawn, rng = training_episode(self.pool, self.settings.shape, self._seed(step))
        return with_copies(drawn, rng, copies=self.model.takes_copies, reversible=self.settings.recipe.reverse)

    def train(self) -> None:
        if self.step == 0:
            sample = np.random.default_rng(self.settings.seed).permutation(len(self.pool.ids))[:CALIBRATION_CLIPS]
            self.model.calibrate(lambda: (self.store[self.pool.ids[position]] for position in sorted(sample)))
            if self.ranks.leads and self.val.ids:
                self._validate()  # The untrained model is a candidate too.
        super().train()

    def losses(self) -> Iterator[Measured]:
        episodes, upcoming = tee(self.episode(step) for step in range(self.step, self.schedule.steps))
        requests = (
            Request([self.pool.ids[clip] for clip in one.clips], self._seed(step), one.playings)
            for step, one in enumerate(upcoming, self.step)
        )
        return map(self._measure, load_batches(self.store, self.model, requests, self.ranks.device), episodes)

    def _measure(self, batch: Tensors, episode: TrainingEpisode) -> Measured:
        shape, device = self.settings.shape, self.ranks.device
        self.model.train()
        supports = episode.way * shape.shot
        with seeded(int(np.random.SeedSequence(self._seed(self.step)).generate_state(1)[0]), device):  # For dropout.
            embeddings, class_logits = self.model.in_parts(batch, device)
            heads = self.model.training_logits(
                embeddings[None, supports:], embeddings[None, :supports].unflatten(1, (episode.way, shape.shot))
            )
        logits, answers = heads[0][0], torch.arange(episode.way, device=device).repeat_interleave(shape.queries)
        loss = torch.stack([functional.cross_entropy(head[0], answers) for head in heads]).sum()
        if class_logits.shape[1]:
            classes = torch.from_numpy(np.where(episode.copied, -1, self._class_of[episode.clips])).to(device)
            loss = loss + functional.cross_entropy(class_logits, classes, ignore_index=-1, label_smoothing=0.1)
        return {"loss": loss, "accuracy": 100 * (logits.argmax(dim=1) == answers).float().mean()}

    def rate_factor(self) -> float:
        return self.model.learning_rate_factor(self.step / self.schedule.steps)

    def backward(self, loss: torch.Tensor) -> None:
        self.scaler.scale(loss).backward()

    def update(self) -> None:
        self.scaler.step(self.optimiser)
        self.scaler.update()

    def milestone(self) -> dict[str, float] | None:
        if self.step not in self._milestones:
            return None
        return {"val_accuracy": self._validate()} if self.val.ids else {}

    def status(self) -> dict[str, str]:
        return super().status() | ({"best_val": f"{self.best['val_accuracy']:.1f}"} if self.best else {})

    def _validate(self) -> float:
        shape = EpisodeShape(way=min(self.settings.shape.way, len(self.val.classes)), shot=self.settings.shape.shot)
        episodes = draw_episodes(self.val, shape, VALIDATION_EPISODES, np.random.default_rng(self.settings.seed))
        embeddings = embed_clips(self.store, self.val.ids, self.model, self.ranks.device)
        accuracy = score_episodes(self.model, embeddings, self.val, episodes).accuracy
        if self.best is None or accuracy >= self.best["val_accuracy"]:
            self.best = {"episode": self.step * self.ranks.count, "val_accuracy": accuracy}
            save_tensors(self._kept, self.model.state_dict(), self.best)
        return accuracy

    def save(self, run: Path, facts: dict[str, Any]) -> None:
        if not self.val.ids:
            save_tensors(self._kept, self.model.state_dict(), {"episode": self.step * self.ranks.count})
        super().save(run, facts | {"best": self.best, "last": self.last, "scaler": self.scaler.state_dict()})

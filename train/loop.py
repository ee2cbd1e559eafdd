"""The episodic training loop. Episode n depends on the seed and n alone, so a resumed run repeats exactly."""

import os
import time
from contextlib import nullcontext
from itertools import tee
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch.nn import functional

from tats.errors import TatsError
from tats.models.encoders import pooled_encoders
from tats.models.model import compute_dtype
from tats.models.tokens import Tensors
from tats.progress import progress_bar
from tats.store import Store
from tats.train.cache import ClipCache
from tats.train.copies import Lesson, lesson_of
from tats.train.episodes import Pool, draw_episodes
from tats.train.loader import Request, load_batches
from tats.train.metrics_log import MetricsLog
from tats.train.ranks import Ranks
from tats.train.run import MODEL, STATE, RunSettings, restore_state, save_tensors, training_state
from tats.train.scoring import embed_clips, score_episodes
from tats.train.settings import EpisodeShape

VALIDATIONS = 10
VALIDATION_EPISODES = 2000
CALIBRATION_CLIPS = 2000
CHECKPOINT_SECONDS = 30
_FEW_CLASSES, _MOST_MIXER_PACE = 12, 20


class Trainer:
    def __init__(self, store: Store, run: Path, settings: RunSettings, pool: Pool, val: Pool, ranks: Ranks) -> None:
        self.store = ClipCache(store, processes=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        self.run, self.settings, self.pool, self.val, self.ranks = run, settings, pool, val, ranks
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.model = settings.build_model(pooled_encoders(store)).to(ranks.device)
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
        self.optimiser = torch.optim.AdamW(groups, fused=ranks.device.type != "mps")
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=compute_dtype(ranks.device) == torch.float16)
        self._class_of, self.step = pool.class_of, 0
        self.best: dict[str, Any] | None = None
        self.last: dict[str, Any] = {}
        self._metrics_bytes = 0
        if (run / STATE).exists():
            self._restore()

    @property
    def steps(self) -> int:
        """Each step takes one episode from each process."""
        return -(-self.settings.recipe.episodes // self.ranks.count)

    def episode(self, step: int) -> Lesson:
        rng = np.random.default_rng((self.settings.seed, step, self.ranks.rank))
        drawn = draw_episodes(self.pool, self.settings.shape, 1, rng)
        return lesson_of(drawn, rng, copies=self.model.takes_copies, reversible=self.settings.recipe.reverse)

    def train(self, *, tensorboard: bool = False, progress: bool) -> None:
        episodes, upcoming = tee(self.episode(step) for step in range(self.step, self.steps))
        requests = (
            Request(
                [self.pool.ids[clip] for clip in one.clips], (self.settings.seed, step, self.ranks.rank), one.playings
            )
            for step, one in enumerate(upcoming, self.step)
        )
        validate_at = {-(-self.steps * tenth // VALIDATIONS) for tenth in range(1, VALIDATIONS + 1)}
        count, saved_at = self.ranks.count, time.monotonic()
        if self.step == 0:
            sample = np.random.default_rng(self.settings.seed).permutation(len(self.pool.ids))[:CALIBRATION_CLIPS]
            self.model.calibrate(lambda: (self.store[self.pool.ids[position]] for position in sorted(sample)))
        leads = self.ranks.leads
        if leads and self.step == 0 and self.val.ids:
            self._validate()  # The untrained model is a candidate too.
        with (
            MetricsLog(self.run, self._metrics_bytes, tensorboard=tensorboard) if leads else nullcontext() as log,
            progress_bar(
                self.steps * count, "Training", "episode", show=progress and leads, done=self.step * count
            ) as bar,
        ):
            for batch in load_batches(self.store, self.model, requests, self.ranks.device):
                metrics = self._learn(batch, next(episodes))
                self.step += 1
                if log is None:
                    continue
                self.last = {"episode": self.step * count, **metrics}
                if self.val.ids and self.step in validate_at:
                    self.last["val_accuracy"] = self._validate()
                log.write(self.last)
                self._metrics_bytes = log.size_bytes
                if self.step in validate_at or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    self._save()
                    saved_at = time.monotonic()
                best = {"best_val": f"{self.best['val_accuracy']:.1f}"} if self.best else {}
                bar.set_postfix({"loss": f"{metrics['loss']:.2f}", **best}, refresh=False)
                bar.update(count)

    def _learn(self, batch: Tensors, lesson: Lesson) -> dict[str, float]:
        shape, device = self.settings.shape, self.ranks.device
        rate = self.settings.recipe.learning_rate * self.model.learning_rate_factor(self.step / self.steps)
        for group in self.optimiser.param_groups:
            group["lr"] = rate * group["pace"]
        self.model.train()
        embeddings, class_logits = self.model.in_parts(batch, device)
        supports, slots = lesson.way * shape.shot, torch.arange(lesson.way, device=device)
        similar = self.model.similarities(embeddings[None], embeddings[None, :supports])
        heads = self.model.training_logits(
            similar[:, supports:], similar[:, :supports], slots.repeat_interleave(shape.shot)
        )
        logits, answers = heads[0][0], slots.repeat_interleave(shape.queries)
        classes = torch.from_numpy(np.where(lesson.copied, -1, self._class_of[lesson.clips])).to(device)
        loss = functional.cross_entropy(class_logits, classes, ignore_index=-1, label_smoothing=0.1)
        loss = loss + sum(functional.cross_entropy(head[0], answers) for head in heads)

        self.optimiser.zero_grad()
        self.scaler.scale(loss).backward()
        measured = torch.stack([loss.detach(), 100 * (logits.argmax(dim=1) == answers).float().mean()])
        self.ranks.average([measured, *(weight.grad for weight in self.model.parameters() if weight.grad is not None)])
        loss_value, accuracy = measured.tolist()
        if not np.isfinite(loss_value):
            raise TatsError(f"The loss is {loss_value} at step {self.step + 1}. Check the store with --verify.")
        self.scaler.step(self.optimiser)
        self.scaler.update()
        return {"loss": round(loss_value, 5), "accuracy": round(accuracy, 2), "learning_rate": rate}

    def _validate(self) -> float:
        shape = EpisodeShape(way=min(self.settings.shape.way, len(self.val.classes)), shot=self.settings.shape.shot)
        episodes = draw_episodes(self.val, shape, VALIDATION_EPISODES, np.random.default_rng(self.settings.seed))
        embeddings = embed_clips(self.store, self.val.ids, self.model, self.ranks.device)
        accuracy = score_episodes(self.model, embeddings, self.val, episodes).accuracy
        if self.best is None or accuracy >= self.best["val_accuracy"]:
            self.best = {"episode": self.step * self.ranks.count, "val_accuracy": accuracy}
            save_tensors(self.run / MODEL, self.model.state_dict(), self.best)
        return accuracy

    def _save(self) -> None:
        if not self.val.ids:
            save_tensors(self.run / MODEL, self.model.state_dict(), {"episode": self.step * self.ranks.count})
        facts = {
            "step": self.step,
            "best": self.best,
            "last": self.last,
            "metrics_bytes": self._metrics_bytes,
        }
        save_tensors(
            self.run / STATE, training_state(self.model, self.optimiser), facts | {"scaler": self.scaler.state_dict()}
        )

    def _restore(self) -> None:
        facts = restore_state(self.run / STATE, self.model, self.optimiser)
        if facts["scaler"]:
            self.scaler.load_state_dict(facts["scaler"])
        self.step, self.best, self.last = facts["step"], facts["best"], facts["last"]
        self._metrics_bytes = facts["metrics_bytes"]

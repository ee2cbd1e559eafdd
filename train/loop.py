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
from tats.progress import progress_bar
from tats.store import Store
from tats.train.cache import ClipCache
from tats.train.episodes import Pool, draw_episodes
from tats.train.loader import Request, load_batches
from tats.train.metric import bi_mhm, episode_logits
from tats.train.metrics_log import MetricsLog
from tats.train.model import compute_dtype
from tats.train.ranks import Ranks
from tats.train.run import MODEL, STATE, RunSettings, restore_state, save_tensors, training_state
from tats.train.scoring import embed_clips, score_episodes
from tats.train.settings import EpisodeShape
from tats.train.tokens import Tensors

VALIDATIONS = 10
VALIDATION_EPISODES = 2000
CALIBRATION_CLIPS = 2000
CHECKPOINT_SECONDS = 30


class Trainer:
    def __init__(self, store: Store, run: Path, settings: RunSettings, pool: Pool, val: Pool, ranks: Ranks) -> None:
        self.store = ClipCache(store, processes=int(os.environ.get("LOCAL_WORLD_SIZE", 1)))
        self.run, self.settings, self.pool, self.val, self.ranks = run, settings, pool, val, ranks
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(settings.seed)
            self.model = settings.build_model().to(ranks.device)
        decayed = {
            name for name, weight in self.model.named_parameters() if name.endswith("weight") and weight.ndim > 1
        }
        groups = [
            {
                "params": [weight for name, weight in self.model.named_parameters() if (name in decayed) == decay],
                "weight_decay": settings.recipe.weight_decay * decay,
            }
            for decay in (True, False)
        ]
        self.optimiser = torch.optim.AdamW(groups, fused=ranks.device.type != "mps")
        self.scaler = torch.amp.GradScaler(ranks.device.type, enabled=compute_dtype(ranks.device) == torch.float16)
        self.step = 0
        self.best: dict[str, Any] | None = None
        self.last: dict[str, Any] = {}
        self._metrics_bytes = 0
        if (run / STATE).exists():
            self._restore()

    @property
    def steps(self) -> int:
        """Each step takes one episode from each process."""
        return -(-self.settings.recipe.episodes // self.ranks.count)

    def episode(self, step: int) -> np.ndarray:
        """Positions in the pool: the support clips class by class, then the queries likewise."""
        rng = np.random.default_rng((self.settings.seed, step, self.ranks.rank))
        drawn = draw_episodes(self.pool, self.settings.shape, 1, rng)
        return np.concatenate([drawn.support.ravel(), drawn.query.ravel()])

    def train(self, *, tensorboard: bool = False, progress: bool) -> None:
        episodes, upcoming = tee(self.episode(step) for step in range(self.step, self.steps))
        requests = (
            Request([self.pool.ids[position] for position in clips], (self.settings.seed, step, self.ranks.rank))
            for step, clips in enumerate(upcoming, self.step)
        )
        class_of = self.pool.class_of
        validate_at = {-(-self.steps * tenth // VALIDATIONS) for tenth in range(1, VALIDATIONS + 1)}
        count, saved_at = self.ranks.count, time.monotonic()
        if self.step == 0:
            sample = np.random.default_rng(self.settings.seed).permutation(len(self.pool.ids))[:CALIBRATION_CLIPS]
            self.model.calibrate(self.store[self.pool.ids[position]] for position in sorted(sample))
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
                metrics = self._learn(batch, torch.from_numpy(class_of[next(episodes)]).to(self.ranks.device))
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

    def _learn(self, batch: Tensors, classes: torch.Tensor) -> dict[str, float]:
        shape, device = self.settings.shape, self.ranks.device
        rate = self.settings.recipe.learning_rate * self.model.learning_rate_factor(self.step / self.steps)
        for group in self.optimiser.param_groups:
            group["lr"] = rate
        self.model.train()
        frames, class_logits = self.model.mixed_forward(batch, device)
        support, query = frames[None].split([shape.way * shape.shot, shape.way * shape.queries], dim=1)
        slots = torch.arange(shape.way, device=device)
        logits = episode_logits(bi_mhm(query, support), slots.repeat_interleave(shape.shot), frames.shape[1])[0]
        answers = slots.repeat_interleave(shape.queries)
        loss = functional.cross_entropy(logits, answers)
        loss = loss + functional.cross_entropy(class_logits, classes, label_smoothing=0.1)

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
        accuracies = []
        for level in range(self.model.trust_levels):
            self.model.set_trust(level)
            accuracies.append(score_episodes(self.model, embeddings, self.val, episodes).accuracy)
        accuracy = max(accuracies)
        self.model.set_trust(accuracies.index(accuracy))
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

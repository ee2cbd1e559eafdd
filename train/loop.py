"""The gradient loop of every model and detector. Step n depends on the seed and n alone, so a resumed run repeats."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from math import cos, isfinite, pi
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn

from tats.errors import TatsError
from tats.runtime.progress import progress_bar
from tats.train.ranks import Ranks
from tats.train.runs.checkpoints import STATE, restore_state, save_tensors, training_state
from tats.train.runs.metrics import MetricsLog

CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03
Measured = dict[str, torch.Tensor]
"""A step's "loss", and any other scalars for the log."""


@dataclass(frozen=True)
class Schedule:
    run: Path | None
    """Where metrics and checkpoints go, if anywhere."""
    steps: int
    seed: int
    tensorboard: bool = False
    progress: bool = False


class Loop(ABC):
    """Starts from the run's checkpoint, if it has one. A group of parameters may multiply its rate by a "pace"."""

    unit = "step"
    """What the log and the bar count: one for each process and step."""
    remedy = "Check the annotations, and the store."
    """For a loss that is not finite."""

    def __init__(self, model: nn.Module, optimiser: torch.optim.Optimizer, schedule: Schedule, ranks: Ranks) -> None:
        self._model, self.optimiser, self.schedule, self.ranks = model, optimiser, schedule, ranks
        self._rates = [group["lr"] for group in optimiser.param_groups]
        state = schedule.run / STATE if schedule.run else None
        self.restored = restore_state(state, model, optimiser) if state and state.exists() else {}
        self.step: int = self.restored.get("step", 0)
        self.last: dict[str, float] = self.restored.get("last", {})

    @abstractmethod
    def losses(self) -> Iterator[Measured]:
        """One for each step from `self.step` on, worked out when it is asked for."""

    @abstractmethod
    def rate_factor(self) -> float: ...

    def backward(self, loss: torch.Tensor) -> None:
        loss.backward()

    def update(self) -> None:
        self.optimiser.step()

    def milestone(self) -> dict[str, float] | None:
        """After a step that must be saved, more for the log."""
        return None

    def status(self) -> dict[str, str]:
        return {"loss": f"{self.last['loss']:.2f}"}

    def save(self, run: Path, facts: dict[str, Any]) -> None:
        save_tensors(run / STATE, training_state(self._model, self.optimiser), facts)

    def train(self) -> None:
        schedule, count, leads = self.schedule, self.ranks.count, self.ranks.leads
        run, saved_at = schedule.run if leads else None, time.monotonic()
        logged_bytes, show = self.restored.get("metrics_bytes", 0), schedule.progress and leads
        with (
            MetricsLog(run, logged_bytes, tensorboard=schedule.tensorboard) if run else nullcontext() as log,
            progress_bar(schedule.steps * count, "Training", self.unit, show=show, done=self.step * count) as bar,
        ):
            for measured in self.losses():
                metrics = self._descend(measured)
                self.step += 1
                self.last = {self.unit: self.step * count, **metrics}
                if run and log:
                    milestone = self.milestone()
                    self.last |= milestone or {}
                    log.write(self.last)
                    if milestone is not None or time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                        self.save(run, {"step": self.step, "metrics_bytes": log.size_bytes})
                        saved_at = time.monotonic()
                bar.set_postfix(self.status(), refresh=False)
                bar.update(count)

    def _descend(self, measured: Measured) -> dict[str, float]:
        factor = self.rate_factor()
        for group, rate in zip(self.optimiser.param_groups, self._rates, strict=True):
            group["lr"] = rate * factor * group.get("pace", 1)
        self.optimiser.zero_grad()
        self.backward(measured["loss"])
        values = torch.stack([*measured.values()]).detach()
        self.ranks.average([values, *(weight.grad for weight in self._model.parameters() if weight.grad is not None)])
        named = zip(measured, values.tolist(), strict=True)
        metrics = {name: round(value, 5 if name == "loss" else 2) for name, value in named}
        if not isfinite(metrics["loss"]):
            raise TatsError(f"The loss is {metrics['loss']} at step {self.step + 1}. {self.remedy}")
        self.update()
        return metrics | {"learning_rate": self._rates[0] * factor}


def fit(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    loss_of: Callable[[np.random.Generator], torch.Tensor],
    schedule: Schedule,
    most_gradient: float,
) -> None:
    """In one process, with clipped gradients, a short warm-up and a cosine decay."""

    class Clipped(Loop):
        def losses(self) -> Iterator[Measured]:
            for step in range(self.step, schedule.steps):
                yield {"loss": loss_of(np.random.default_rng((schedule.seed, step)))}

        def rate_factor(self) -> float:
            return min((self.step + 1) / (_WARM_UP * schedule.steps), (1 + cos(pi * self.step / schedule.steps)) / 2)

        def update(self) -> None:
            nn.utils.clip_grad_norm_(model.parameters(), most_gradient)
            super().update()

    Clipped(model, optimiser, schedule, Ranks(0, 1, next(model.parameters()).device)).train()

"""The gradient loop that both recipes share. Step n depends on the seed and n alone, so a resumed run repeats."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass
from math import cos, isfinite, pi
from pathlib import Path

import numpy as np
import torch
from torch import nn

from tats.errors import TatsError
from tats.progress import progress_bar
from tats.train.metrics_log import MetricsLog
from tats.train.run import STATE, restore_state, save_tensors, training_state

CHECKPOINT_SECONDS = 30
_WARM_UP = 0.03


@dataclass(frozen=True)
class Schedule:
    run: Path | None
    """Where metrics and checkpoints go, if anywhere."""
    steps: int
    seed: int
    tensorboard: bool = False
    progress: bool = False


def fit(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    loss_of: Callable[[np.random.Generator], torch.Tensor],
    schedule: Schedule,
    most_gradient: float,
) -> None:
    run, steps = schedule.run, schedule.steps
    rates = [group["lr"] for group in optimiser.param_groups]
    facts = restore_state(run / STATE, model, optimiser) if run and (run / STATE).exists() else {}
    logging = MetricsLog(run, facts.get("metrics_bytes", 0), tensorboard=schedule.tensorboard) if run else nullcontext()
    first, saved_at = facts.get("step", 0), time.monotonic()
    with logging as log, progress_bar(steps, "Training", "step", show=schedule.progress, done=first) as bar:
        for step in range(first, steps):
            factor = min((step + 1) / (_WARM_UP * steps), (1 + cos(pi * step / steps)) / 2)
            for group, rate in zip(optimiser.param_groups, rates, strict=True):
                group["lr"] = rate * factor
            loss = loss_of(np.random.default_rng((schedule.seed, step)))
            if not isfinite(value := loss.item()):
                raise TatsError(f"The loss is {value} at step {step + 1}. Check the annotations, and the store.")
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), most_gradient)
            optimiser.step()
            if run and log:
                log.write({"step": step + 1, "loss": round(value, 5), "learning_rate": rates[0] * factor})
                if time.monotonic() - saved_at > CHECKPOINT_SECONDS:
                    facts = {"step": step + 1, "metrics_bytes": log.size_bytes}
                    save_tensors(run / STATE, training_state(model, optimiser), facts)
                    saved_at = time.monotonic()
            bar.set_postfix({"loss": f"{value:.2f}"}, refresh=False)
            bar.update()

"""Trains the paper's heads, and on request its decoder, on 8-frame clips."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch

from tats.stad.annotations.annotated import Annotated, Targets
from tats.stad.detectors.paper import PaperDetector, Tiles
from tats.stad.detr.set_loss import set_loss
from tats.stad.detr.shift import tiles
from tats.train.loop import Schedule, fit

_CLIPS_PER_STEP = 8
_REMEMBERED_WINDOWS = 2048
"""About 2.5 GB."""
# The decay and the clipping are DETR's. Its rate of 1e-4 is for 300 epochs; new heads need more in a short run.
_HEAD_RATE, _DECODER_RATE, _WEIGHT_DECAY, _MOST_GRADIENT = 3e-3, 1e-5, 1e-4, 0.1

Examples = Callable[[str, str], tuple[Tiles, Targets]]


def remembered_examples(model: PaperDetector, data: Annotated) -> Examples:
    @lru_cache(maxsize=_REMEMBERED_WINDOWS)
    def example(video: str, window_id: str) -> tuple[Tiles, Targets]:
        window = data.store[window_id]
        return model.tiled(window, lambda: data.store.encoded(window.id)), data.targets(video, window)

    return example


def train_paper(model: PaperDetector, data: Annotated, schedule: Schedule, examples: Examples | None = None) -> None:
    example, windows = examples or remembered_examples(model, data), data.windows

    def loss_of(rng: np.random.Generator) -> torch.Tensor:
        drawn = [example(*windows[number]) for number in rng.integers(len(windows), size=_CLIPS_PER_STEP)]
        slots = max(1, *(len(targets.classes) for _, targets in drawn))
        inputs, boxes, classes = [], [], []
        for tiled, targets in drawn:
            clip = int(rng.integers(len(tiled.codes)))
            frames, spare = tiles(targets.present.shape[1])[clip], (0, slots - len(targets.classes))
            inputs.append(model.shifted(tiled, slice(clip, clip + 1))[0])
            boxes.append(np.pad(targets.boxes[:, frames].swapaxes(0, 1), ((0, 0), spare, (0, 0))))
            present = targets.present[:, frames].T
            classes.append(np.pad(np.where(present, targets.classes, -1), ((0, 0), spare), constant_values=-1))
        queries = torch.cat(inputs)
        wanted = (torch.from_numpy(np.concatenate(rows)).to(model.device) for rows in (boxes, classes))
        return set_loss(model.classes(queries), queries, model.boxes, *wanted)

    heads = [weight for name, weight in model.named_parameters() if not name.startswith("decoder.")]
    groups = [{"params": heads, "lr": _HEAD_RATE}]
    if model.decoder and model.recipe.train_decoder:
        groups.append({"params": list(model.decoder.parameters()), "lr": _DECODER_RATE})
    fit(model, torch.optim.AdamW(groups, weight_decay=_WEIGHT_DECAY), loss_of, schedule, _MOST_GRADIENT)

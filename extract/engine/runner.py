"""Runs every stage over a batch of footage."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np
import torch

from tats.errors import TatsError, VideoError
from tats.extract.device import download, is_out_of_memory
from tats.extract.frames import Batch, Frames
from tats.extract.stage import Extracted, Made, Stage
from tats.extract.video.reading import Footage, Take
from tats.store.arrays import ARRAYS
from tats.store.segment import Entry

_MOST_HALVINGS = 12


class Runner:
    """Several threads may call `run`. On a GPU one queues its batch while the others fill or unpack theirs."""

    def __init__(self, stages: Sequence[Stage], places: set[int], device: torch.device, stall_seconds: float) -> None:
        """Loads the stages at `places`."""
        self._device, self._halvings = device, 0
        self._launching = nullcontext() if device.type == "cpu" else threading.Lock()
        self._models = {place: stages[place].load(device, stall_seconds) for place in sorted(places)}
        self._names = [{features.kind: features.name for features in stage.feature_sets} for stage in stages]

    def interrupt(self) -> None:
        for model in self._models.values():
            model.interrupt()

    def run(self, footage: Sequence[Footage]) -> list[Extracted]:
        done: list[Extracted] = []
        waiting = list(footage)
        while waiting:
            halvings = self._halvings
            count = max(1, len(footage) >> halvings)
            try:
                done += self._run(Batch(waiting[:count], self._device, halvings))
                del waiting[:count]
            except RuntimeError as error:
                if not is_out_of_memory(error):
                    raise
                if halvings == _MOST_HALVINGS:
                    raise TatsError(
                        f"{self._device} has too little free memory for one clip. Free some, or use --device cpu."
                    ) from error
                self._halvings = max(self._halvings, halvings + 1)
        return done

    @torch.inference_mode()
    def _run(self, batch: Batch) -> list[Extracted]:
        views = {place: frames for place in self._models if (frames := Frames(batch, place)).takes}
        with self._launching:
            arrived = download([self._models[place].launch(frames) for place, frames in views.items()], self._device)
        made: dict[int, dict[int, Made]] = {id(take): {} for footage in batch.footage for take in footage.takes}
        for (place, frames), outputs in zip(views.items(), arrived(), strict=True):
            for take, result in zip(frames.takes, self._models[place].collect(frames, outputs), strict=True):
                made[id(take)][place] = result
        return [self._extracted(one, take, made[id(take)]) for one in batch.footage for take in one.takes]

    def _extracted(self, footage: Footage, take: Take, made: dict[int, Made]) -> Extracted:
        entries = {}
        shared = {**footage.columns, "width": take.size[0], "height": take.size[1], "loss": take.loss}
        for place, by_kind in made.items():
            if isinstance(by_kind, VideoError):
                return Extracted(take.job, str(by_kind))
            for kind, entry in by_kind.items():
                assert entry.arrays is not None
                arrays = {name: np.asarray(entry.arrays[name], spec.dtype) for name, spec in ARRAYS[kind].items()}
                if not all(np.isfinite(array).all() for array in arrays.values() if array.dtype.kind == "f"):
                    return Extracted(take.job, "the model's output is not finite; try --precision float32")
                made_with = ", ".join(str(one["made_with"]) for one in (shared, entry.columns) if "made_with" in one)
                columns = {**shared, **entry.columns, "frame_count": len(take.span.seconds), "made_with": made_with}
                entries[self._names[place][kind]] = Entry(columns, arrays)
        return Extracted(take.job, None, entries, take.loss)

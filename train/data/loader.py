"""Reads and prepares batches ahead of the model, holding only a few in memory."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch

from tats.models.model import FewShotModel
from tats.models.points.playing import AS_FILMED, Playing
from tats.models.points.selection import steady_rng
from tats.models.points.tokens import Tensors
from tats.runtime.hardware import core_count
from tats.store import Clip, Store
from tats.train.data.cache import ClipCache


@dataclass(frozen=True)
class Request:
    ids: Sequence[str]
    augment_seed: tuple[int, ...] | None = None
    """Without one, a clip's points depend on the clip alone, so its embedding never varies."""
    playings: Sequence[Playing] = ()


def points_rng(clip: Clip, seed: tuple[int, ...] | None) -> np.random.Generator:
    return np.random.default_rng(seed) if seed else steady_rng(clip)


def prepared_batch(
    clips: Iterable[Clip],
    model: FewShotModel,
    seed: tuple[int, ...] | None,
    device: torch.device,
    playings: Sequence[Playing] = (),
) -> Tensors:
    prepared = []
    for place, clip in enumerate(clips):
        rng = points_rng(clip, seed and (*seed, place))
        prepared.append(
            model.prepare(clip, rng, augment=seed is not None, playing=playings[place] if playings else AS_FILMED)
        )
    return type(prepared[0]).stack(prepared, pin=device.type == "cuda")


def load_batches(
    store: Store | ClipCache, model: FewShotModel, requests: Iterable[Request], device: torch.device
) -> Iterator[Tensors]:
    def load(request: Request) -> Tensors:
        return prepared_batch(
            map(store.__getitem__, request.ids), model, request.augment_seed, device, request.playings
        )

    threads = 1 if device.type == "cpu" and store.files.is_local else min(core_count(), 8)
    ahead: deque[Future[Tensors]] = deque()
    pool = ThreadPoolExecutor(threads)
    try:
        for request in requests:
            ahead.append(pool.submit(load, request))
            if len(ahead) > threads + 1:
                yield ahead.popleft().result().to(device)
        while ahead:
            yield ahead.popleft().result().to(device)
    finally:
        pool.shutdown(cancel_futures=True)

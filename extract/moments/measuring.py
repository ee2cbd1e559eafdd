"""The tokens and the flow of a recording's moments.

Shapes: T moments, P patches, D channels, N samples of flow.
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn import functional

from tats.extract.device import upload
from tats.extract.encoders.changes import Remembered
from tats.extract.encoders.dinov2 import Dinov2
from tats.extract.encoders.model import load_network
from tats.extract.encoders.stage import Encoder
from tats.extract.filters import resample, resized_bytes
from tats.extract.moments.pacing import MOMENTS_A_SECOND, STEPS_A_MOMENT, STRETCH_MOMENTS, Steps
from tats.extract.trackers.built_in import CPU_PAIRS, GPU_PAIRS
from tats.extract.trackers.canvas import SIDE
from tats.extract.trackers.overlays import freeze_overlays
from tats.extract.trackers.steps import brighten, measure_steps
from tats.runtime.hardware import on_each_core


@dataclass(frozen=True)
class Measured:
    """On the CPU."""

    patches: torch.Tensor  # [T, P, D]
    cls: torch.Tensor  # [T, D]
    flow: torch.Tensor
    """[T, STEPS_A_MOMENT, N, 5] where each step is busiest: place, velocity and weight, in frames and seconds."""
    cut: torch.Tensor  # bool [T]
    pooled: torch.Tensor
    """[T, any], a unit vector from each encoder that reads text. It is taken once a second."""


class Measurer:
    """Takes a recording's steps in order: a stretch at once, or a live moment at a time."""

    def __init__(self, encoders: Sequence[Encoder], device: torch.device) -> None:
        """The first encoder gives the tokens, and the others pooled vectors."""
        self._readers, self._device = encoders[1:], device
        self._network, *self._networks = (load_network(encoder, device, "auto") for encoder in encoders)
        self._moments, self._past = 0, Remembered()
        self._canvases = torch.empty(0, 3, SIDE, SIDE, device=device)
        self._second: deque[torch.Tensor] = deque(maxlen=MOMENTS_A_SECOND * STEPS_A_MOMENT)
        self._last_pooled: torch.Tensor | None = None

    @torch.inference_mode()
    def __call__(self, steps: Steps) -> Measured:
        pixels = upload(steps.pixels, self._device)
        patches, cls = self._tokens(pixels[STEPS_A_MOMENT - 1 :: STEPS_A_MOMENT].contiguous())
        measured = patches.flatten(1, 2), cls, *self._flow(pixels, steps.seconds), self._pooled(pixels[1:])
        self._moments += steps.moments
        return Measured(*(tensor.cpu() for tensor in measured))

    def _tokens(self, frames: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        if not (isinstance(self._network, Dinov2) and self._network.approximates):
            return self._network(frames[:, None])[:2]
        if self._moments % STRETCH_MOMENTS == 0:
            self._past = Remembered()
        return self._network.changes_only(frames, self._past)[:2]

    def _flow(self, pixels: torch.Tensor, seconds: np.ndarray) -> tuple[torch.Tensor, torch.Tensor]:
        # It takes some seconds to tell a blinking clock from a moving thing.
        room = max(0, STRETCH_MOMENTS * STEPS_A_MOMENT + 1 - len(pixels))
        earlier = self._canvases[-room - 1 : -1]
        self._canvases = torch.cat([earlier, resample(pixels.permute(0, 3, 1, 2).float(), SIDE)])
        canvas = brighten(freeze_overlays(self._canvases.clone(), [len(self._canvases)])[len(earlier) :])
        pairs = upload(np.arange(len(canvas) - 1)[:, None] + np.arange(2), self._device)
        steps = measure_steps(canvas, pairs, CPU_PAIRS if canvas.is_cpu else GPU_PAIRS, coarse=False)
        per_second = np.ones((len(pairs), 1, 5), np.float32)
        per_second[..., 2:] = 1 / np.diff(seconds).clip(1e-3)[:, None, None]
        flow = steps.busiest * upload(per_second, self._device)
        return flow.unflatten(0, (-1, STEPS_A_MOMENT)), steps.cut.view(-1, STEPS_A_MOMENT).any(dim=1)

    def _pooled(self, frames: torch.Tensor) -> torch.Tensor:
        rows, done = [], self._moments
        for some in frames.split(STEPS_A_MOMENT * MOMENTS_A_SECOND):
            self._second.extend(some)
            done += (count := len(some) // STEPS_A_MOMENT)
            if self._last_pooled is None or done % MOMENTS_A_SECOND == 0:
                self._last_pooled = torch.cat([frames.new_zeros(0, dtype=torch.float32), *self._read_second()])
            rows.append(self._last_pooled.expand(count, -1))
        return torch.cat(rows)

    def _read_second(self) -> Iterator[torch.Tensor]:
        for encoder, network in zip(self._readers, self._networks, strict=True):
            count, wanted = encoder.sizes.fixed_frames or 1, encoder.preprocessing
            chosen = torch.stack([self._second[int((n + 0.5) * len(self._second) / count)] for n in range(count)])
            sized = resized_bytes(chosen.permute(0, 3, 1, 2), (wanted.side, wanted.side), wanted.kernel)
            yield functional.normalize(network(sized.permute(0, 2, 3, 1)[None])[2][0], dim=0)


def measure_stretches(
    stretches: Iterable[Steps], encoders: Sequence[Encoder], device: torch.device
) -> Iterator[Measured]:
    """In order."""
    load_network(encoders[0], device, "auto")  # Before several threads would each load it.
    return on_each_core(lambda steps: Measurer(encoders, device)(steps), stretches, device)

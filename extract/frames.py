"""The frames that a batch of clips gives one stage, on the device."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from math import prod

import numpy as np
import torch

from tats.extract.device import upload
from tats.extract.video.planes import Layout
from tats.extract.video.reading import Footage, Take

# On a CPU what is worked on should stay in the cache; a GPU should be filled.
_CPU_PIXELS, _GPU_PIXELS = 1 << 19, 1 << 28


class Batch:
    """Footage on the device, as the decoders gave it. Each layout takes one copy, however many clips have it."""

    def __init__(self, footage: Sequence[Footage], device: torch.device, halvings: int = 0) -> None:
        self.footage, self.device, self.halvings = footage, device, halvings
        parts: dict[Layout, list[np.ndarray]] = defaultdict(list)
        self.first_rows: list[dict[Layout, int]] = []
        for one in footage:
            self.first_rows.append({layout: sum(map(len, parts[layout])) for layout in one.pixels})
            for layout, pixels in one.pixels.items():
                parts[layout].append(pixels)
        self.pixels = {layout: upload(arrays, device) for layout, arrays in parts.items()}


class Frames:
    """Each frame has one row, however many clips want it. A piece of footage's frames are neighbours, in order."""

    def __init__(self, batch: Batch, place: int) -> None:
        self._batch, self.device = batch, batch.device
        self.takes: list[Take] = []
        self.rows: list[np.ndarray] = []
        """For each clip, in the shape in which the stage asked for its frames."""
        self.run_lengths: list[int] = []
        """How many rows each piece of footage has."""
        self._sources: dict[Layout, list[np.ndarray]] = defaultdict(list)
        by_layout = defaultdict(list)
        for footage, first_rows in zip(batch.footage, batch.first_rows, strict=True):
            if takes := [take for take in footage.takes if place in take.numbers]:
                by_layout[footage.layouts[place]].append((footage, takes, first_rows))
        for layout, pieces in by_layout.items():
            for footage, takes, first_rows in pieces:
                numbers = np.unique(np.concatenate([take.numbers[place].ravel() for take in takes]))
                self._sources[layout].append(first_rows[layout] + np.searchsorted(footage.numbers[layout], numbers))
                self.rows += [sum(self.run_lengths) + np.searchsorted(numbers, take.numbers[place]) for take in takes]
                self.takes += takes
                self.run_lengths.append(len(numbers))

    def at_once(self, on_cpu: int, on_gpu: int) -> int:
        """How many things to work on together. It halves each time that the device runs out of memory."""
        return max(1, (on_cpu if self.device.type == "cpu" else on_gpu) >> self._batch.halvings)

    @cached_property
    def _source_rows(self) -> dict[Layout, np.ndarray]:
        return {layout: np.concatenate(rows) for layout, rows in self._sources.items()}

    def parts(self, rows: np.ndarray | None = None) -> Iterator[tuple[torch.Tensor, Layout]]:
        """uint8 [n, bytes] for all rows, or these rising ones, a few at a time."""
        start = 0
        for layout, sources in self._source_rows.items():
            stop = start + len(sources)
            chosen = sources if rows is None else sources[rows[(rows >= start) & (rows < stop)] - start]
            size = self.at_once(_CPU_PIXELS // prod(layout.size), _GPU_PIXELS // prod(layout.size))
            for part in upload(chosen, self.device).split(size) if len(chosen) else ():
                yield self._batch.pixels[layout].index_select(0, part), layout
            start = stop

    def converted(
        self, convert: Callable[[torch.Tensor, Layout], torch.Tensor], rows: np.ndarray | None = None
    ) -> torch.Tensor:
        """`convert` must bring them all to one shape."""
        return torch.cat([convert(pixels, layout) for pixels, layout in self.parts(rows)])

"""Encoding only those patches of a video's frames that differ from when they were last encoded."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import torch
from torch.nn import functional

from tats.extract.filters import resample
from tats.runtime.attention import attend

_CACHED_TOKENS, _MULTIPLE_TOKENS = 512, 16
_CELLS = 4
"""Along a patch's side. Averaging over a cell takes out most of a sensor's noise."""
LEAST_CHANGE = 0.1
"""The root mean square over a patch, as a share of the frame's own contrast."""


class Remembered:
    """What one recording's frames so far leave for the next."""

    def __init__(self) -> None:
        self._cells: torch.Tensor | None = None
        self.keys: dict[int, RememberedKeys] = defaultdict(RememberedKeys)
        """By block."""
        self.tokens: torch.Tensor | None = None
        """The last frame's output."""

    def changed_patches(self, frames: torch.Tensor, side: int) -> torch.Tensor:
        """bool [B, side * side] for uint8 RGB [B, H, W, 3]. All of the first frame ever has changed."""
        small = torch.stack([resample(frame.permute(2, 0, 1).contiguous().float(), side * _CELLS) for frame in frames])
        limits = LEAST_CHANGE * small.flatten(2).std(dim=2).mean(dim=1)
        cells = small.view(-1, 3, side, _CELLS, side, _CELLS).permute(0, 2, 4, 1, 3, 5).flatten(3).flatten(1, 2)
        changed = torch.ones(cells.shape[:2], dtype=torch.bool)
        for number, now in enumerate(cells):
            if self._cells is not None:
                changed[number] = (now - self._cells).square_().mean(dim=1) > limits[number] ** 2
            self._cells = now if self._cells is None else torch.where(changed[number, :, None], now, self._cells)
        return changed


def frame_groups(counts: Sequence[int]) -> Iterator[tuple[slice, list[int]]]:
    """Whole frames' tokens, about as many as a CPU's cache holds, and how many each frame that has any gives."""
    start, sizes = 0, list[int]()
    for number, count in enumerate(counts, 1):
        sizes += [count] if count else []
        if sum(sizes) >= _CACHED_TOKENS or (sizes and number == len(counts)):
            yield slice(start, start + sum(sizes)), sizes
            start, sizes = start + sum(sizes), []


def padded(tokens: torch.Tensor, multiple: int = _MULTIPLE_TOKENS) -> torch.Tensor:
    """oneDNN keeps a kernel for every number of rows that it has met, which over a recording nears a gigabyte."""
    return functional.pad(tokens, (0,) * (2 * tokens.ndim - 1) + (-len(tokens) % multiple,))


class RememberedKeys:
    """One block's keys and values for every place in the frame, each as it last was."""

    def __init__(self) -> None:
        self._known: torch.Tensor | None = None

    def attend(self, qkv: torch.Tensor, places: torch.Tensor, sizes: list[int]) -> torch.Tensor:
        """[tokens, D] from [tokens, 3, heads, width], both padded. The first frame ever must fill every place."""
        mixed = []
        for own, where in zip(qkv[: len(places)].split(sizes), places.split(sizes), strict=True):
            self._known = own[:, 1:].clone() if self._known is None else self._known.index_copy_(0, where, own[:, 1:])
            keys, values = self._known[None].permute(2, 0, 3, 1, 4)
            queries = padded(own[:, 0])[None].transpose(1, 2)
            mixed.append(attend(queries, keys, values)[0].transpose(0, 1)[: len(own)])
        return padded(torch.cat(mixed).flatten(1))

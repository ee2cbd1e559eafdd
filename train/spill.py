"""Holds embeddings in a file, where there are too many for memory."""

import os
import tempfile

import torch

from tats.runtime.user_cache import cache_folder


class SpilledRows:
    """float32 rows in a file with no name, which goes when this does. Mapping it would count as memory too."""

    def __init__(self, count: int, width: int, device: torch.device) -> None:
        self.shape, self.device = (count, width), device
        cache_folder().mkdir(parents=True, exist_ok=True)
        self._file = tempfile.TemporaryFile(dir=cache_folder())  # noqa: SIM115

    def __del__(self) -> None:
        if hasattr(self, "_file"):
            self._file.close()

    def __len__(self) -> int:
        return self.shape[0]

    def __setitem__(self, rows: slice, values: torch.Tensor) -> None:
        self._file.seek(4 * self.shape[1] * rows.start)
        self._file.write(values.float().contiguous().cpu().numpy().data)
        self._file.flush()

    def index_select(self, _: int, rows: torch.Tensor, *, out: torch.Tensor | None = None) -> torch.Tensor:
        chosen = out if out is not None and out.device.type == "cpu" else torch.empty(len(rows), self.shape[1])
        for row, target in zip(rows.tolist(), chosen.numpy(), strict=True):
            os.preadv(self._file.fileno(), [target.data], 4 * self.shape[1] * row)
        return chosen.to(self.device) if out is None else out.copy_(chosen)

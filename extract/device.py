"""Moves data to and from the device without waiting for it."""

from collections.abc import Callable, Mapping, Sequence

import numpy as np
import torch


def upload(arrays: np.ndarray | Sequence[np.ndarray], device: torch.device) -> torch.Tensor:
    """One array, or several joined along their first axis."""
    parts = [arrays] if isinstance(arrays, np.ndarray) else arrays
    if device.type != "cuda":
        return torch.from_numpy(np.concatenate(parts)).to(device)
    # Only a copy from pinned memory returns at once.
    shape, dtype = (sum(map(len, parts)), *parts[0].shape[1:]), torch.from_numpy(np.empty(0, parts[0].dtype)).dtype
    pinned = torch.empty(shape, dtype=dtype, pin_memory=True)
    np.concatenate(parts, out=pinned.numpy())
    return pinned.to(device, non_blocking=True)


def needed(mask: torch.Tensor) -> torch.Tensor | slice:
    """An index that covers at least the true entries of `mask` [N].

    A CPU saves the work for the others. Any other device does it all, since the host would have to wait for the mask.
    """
    return mask.nonzero()[:, 0] if mask.is_cpu else slice(None)


def download(
    groups: Sequence[Mapping[str, torch.Tensor]], device: torch.device
) -> Callable[[], list[dict[str, np.ndarray]]]:
    """Queues the copies to the host. What it returns waits for them: the one wait in a batch."""
    cuda = device.type == "cuda"
    copies = [{name: tensor.to("cpu", non_blocking=cuda) for name, tensor in group.items()} for group in groups]
    copied = torch.cuda.Event(blocking=True) if cuda else None
    if copied:
        copied.record(torch.cuda.current_stream(device))

    def arrived() -> list[dict[str, np.ndarray]]:
        if copied:
            copied.synchronize()
        return [{name: tensor.numpy() for name, tensor in group.items()} for group in copies]

    return arrived


def is_out_of_memory(error: RuntimeError) -> bool:
    """MPS raises a plain RuntimeError."""
    return isinstance(error, torch.OutOfMemoryError) or "MPS backend out of memory" in str(error)

"""Training on several devices under torchrun: each process draws its own episodes and all share gradients."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
import torch.distributed as distributed

from tats.runtime.hardware import pick_device


@dataclass(frozen=True)
class Ranks:
    rank: int
    count: int
    device: torch.device

    @property
    def leads(self) -> bool:
        """Only the leader writes and reports."""
        return self.rank == 0

    def average(self, tensors: list[torch.Tensor]) -> None:
        if self.count > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            distributed.all_reduce(flat)
            for tensor, total in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(total.view_as(tensor) / self.count)

    def wait(self) -> None:
        if self.count > 1:
            distributed.barrier()


@contextmanager
def join_ranks(device_name: str) -> Iterator[Ranks]:
    device = pick_device(device_name)
    if "LOCAL_RANK" not in os.environ or os.environ.get("WORLD_SIZE", "1") == "1":
        yield Ranks(0, 1, device)
        return
    if device.type == "cuda":
        device = pick_device(f"cuda:{os.environ['LOCAL_RANK']}")
        torch.cuda.set_device(device)
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Ranks(distributed.get_rank(), distributed.get_world_size(), device)
    finally:
        distributed.destroy_process_group()

"""Which device, precision and cores to use. Importing this does not import torch."""

from __future__ import annotations

import platform
import warnings
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from tats.errors import TatsError
from tats.runtime.progress import note

if TYPE_CHECKING:
    import torch

Item = TypeVar("Item")
Result = TypeVar("Result")
_MOST_WORKERS = 8
_OLDER_CUDA = "pip install --force-reinstall torch=={} --index-url https://download.pytorch.org/whl/cu126"


def core_count() -> int:
    """Cores this process may use, which under SLURM or a container's quota is fewer than the node has."""
    from dask.system import CPU_COUNT

    return int(CPU_COUNT)


@cache
def _cuda_problem(name: str) -> str | None:
    """A GPU is counted even where its driver or its age rules out this build of torch. Only an operation tells."""
    import torch

    try:
        with warnings.catch_warnings(action="ignore"):
            torch.ones(1, device=name).add(1).item()
    except (RuntimeError, AssertionError) as error:
        reason = str(error).strip().partition("\n")[0].rstrip(".")
        install = _OLDER_CUDA.format(torch.__version__.partition("+")[0])
        remedy = f"For an older driver or GPU, run `{install}`"
        return f"torch {torch.__version__} cannot use the GPU: {reason}. " + (
            "Free some of its memory" if "out of memory" in reason else remedy
        )
    return None


@cache
def _note_once(text: str) -> None:
    note(text)


def pick_device(name: str = "auto") -> torch.device:
    import torch

    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    chosen = present[0] if name == "auto" else name
    kind, _, number = chosen.partition(":")
    if kind not in present or (number and not (number.isdigit() and int(number) < counts[kind])):
        raise TatsError(f"--device is {name!r}, which this machine lacks; use auto or {', '.join(present)}.")
    if kind == "cuda" and (problem := _cuda_problem(chosen)):
        if name != "auto":
            raise TatsError(f"{problem}, or use --device cpu.")
        _note_once(f"{problem}. Using the CPU.")
        chosen = "cpu"
    return torch.device(chosen)


@contextmanager
def torch_threads(count: int) -> Iterator[None]:
    import torch

    before = torch.get_num_threads()
    torch.set_num_threads(max(1, count))
    try:
        yield
    finally:
        torch.set_num_threads(before)


def on_each_core(work: Callable[[Item], Result], items: Iterable[Item], device: torch.device) -> Iterator[Result]:
    """In order, and only a few ahead. On a CPU an item to each core beats all cores on one."""
    workers = min(core_count(), _MOST_WORKERS) if device.type == "cpu" else 1
    ahead: deque[Future[Result]] = deque()
    with torch_threads(core_count() // workers if device.type == "cpu" else 1), ThreadPoolExecutor(workers) as pool:
        for item in items:
            ahead.append(pool.submit(work, item))
            if len(ahead) > workers:
                yield ahead.popleft().result()
        while ahead:
            yield ahead.popleft().result()


def fast_dtype(device: torch.device) -> torch.dtype:
    """The narrowest float that the device multiplies natively. Emulated bfloat16 is slower than float32."""
    import torch

    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    if device.type == "mps":
        return torch.float16
    # The second asks oneDNN, which ONEDNN_MAX_CPU_ISA may have capped.
    native = torch.cpu._is_avx512_bf16_supported() and torch.ops.mkldnn._is_mkldnn_bf16_supported()
    return torch.bfloat16 if native else torch.float32


def multiplies_int8() -> bool:
    """Whether the CPU has 8-bit products that beat float32's."""
    import torch

    on_x86 = platform.machine().lower() in ("x86_64", "amd64")
    return on_x86 and torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() != "DEFAULT"


def describe_arithmetic(device: torch.device, dtype: torch.dtype) -> str:
    return f"{device.type} {str(dtype).removeprefix('torch.')}"


def autocast(device: torch.device, dtype: torch.dtype) -> torch.autocast:
    import torch

    reduced = dtype != torch.float32
    return torch.autocast(device.type, dtype if reduced else None, enabled=reduced)

"""A run's metrics: a JSON line for each step, and TensorBoard events on request."""

import json
from collections.abc import Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from tats.errors import TatsError
from tats.runtime.durable import write_durably

METRICS, EVENTS = "metrics.jsonl", "tensorboard"


def require_tensorboard(wanted: bool) -> None:
    if wanted and find_spec("tensorboard") is None:
        raise TatsError("--tensorboard needs that package. Run `pip install tensorboard`, or leave it out.")


def read_metrics(run: Path) -> list[dict[str, float]]:
    """Whole lines only: the run may be writing."""
    file = run / METRICS
    try:
        return [json.loads(line) for line in file.read_bytes().split(b"\n")[:-1]] if file.exists() else []
    except ValueError as error:
        raise TatsError(f"{file} is damaged. Delete it to do without the curves.") from error


class MetricsLog:
    def __init__(self, run: Path, size_bytes: int, *, tensorboard: bool) -> None:
        """Drops the lines after the checkpoint's `size_bytes`, whose steps are about to be run again."""
        self._file = run / METRICS
        kept = self._file.read_bytes()[:size_bytes] if self._file.exists() else b""
        write_durably(self._file, kept)
        self.size_bytes = len(kept)
        self._events: Any = None
        if tensorboard:
            from torch.utils.tensorboard import SummaryWriter

            # Purging from 0 and replaying the file shows each step once, however often the run was resumed.
            self._events = SummaryWriter(str(run / EVENTS), purge_step=0)
            for row in read_metrics(run):
                self._plot(row)

    def write(self, row: Mapping[str, float]) -> None:
        """The row's first value counts the steps."""
        with self._file.open("a") as file:
            self.size_bytes += file.write(json.dumps(row) + "\n")
        if self._events:
            self._plot(row)

    def _plot(self, row: Mapping[str, float]) -> None:
        (_, step), *values = row.items()
        for name, value in values:
            self._events.add_scalar(name, value, step)

    def __enter__(self) -> "MetricsLog":
        return self

    def __exit__(self, *_: object) -> None:
        if self._events:
            self._events.close()

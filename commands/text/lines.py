"""Tables, lists and commands, as every result shows them."""

from __future__ import annotations

import shlex
from collections.abc import Mapping, Sequence
from typing import Any

from tats.runtime.progress import plain

_MOST_LISTED = 30


def table(rows: Sequence[Sequence[object]], indent: str = "  ") -> list[str]:
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def command(*words: object) -> str:
    return shlex.join(["tats", *map(str, words)])


def capped(lines: Sequence[str]) -> list[str]:
    rest = [f"  and {len(lines) - _MOST_LISTED} more; --json lists all"] if len(lines) > _MOST_LISTED else []
    return [*lines[:_MOST_LISTED], *rest]


def failures(failed: Sequence[Mapping[str, str]]) -> list[str]:
    if not failed:
        return []
    lines = [plain(f"  {failure['id']}: {failure['error']}") for failure in failed]
    return [f"{len(failed)} failed; the same extraction, run again, retries them:", *capped(lines)]


def losses(damaged: Sequence[Mapping[str, str]]) -> list[str]:
    lines = [plain(f"  {clip['id']}: {clip['loss']}") for clip in damaged]
    return [f"{len(damaged)} are damaged, and were extracted from what is left:", *capped(lines)] if damaged else []


def written(result: Mapping[str, Any]) -> str:
    return plain(f"Wrote {' and '.join(result['written'])}.")

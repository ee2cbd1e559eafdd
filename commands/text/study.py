"""A sweep, and a benchmark's row."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tats.commands.text.lines import table

if TYPE_CHECKING:
    from tats.study import Cell, Reproduction
    from tats.study.tables import Table


def _text(results: Table) -> str:
    return "\n".join([*table(results.rows, indent=""), *results.notes])


def sweep(cells: Sequence[Cell]) -> str:
    from tats.study.tables import table_of

    return _text(table_of(cells))


def reproduction(result: Reproduction) -> str:
    return _text(result.table())

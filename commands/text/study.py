"""A sweep."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from tats.commands.text.lines import table

if TYPE_CHECKING:
    from tats.study import Cell


def sweep(cells: Sequence[Cell]) -> str:
    rows = [[*cell.settings.values(), f"{cell.accuracy:.1f} ± {cell.ci95:.1f}"] for cell in cells]
    return "\n".join(table([[*cells[0].settings, "accuracy"], *rows], indent=""))

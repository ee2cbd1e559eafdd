"""A sweep's results, and their table as CSV, Markdown or LaTeX."""

import csv
import io
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import mean, stdev
from typing import Any

from tats.runtime.durable import Location, listed
from tats.runtime.outputs import Output, claim_output
from tats.runtime.progress import plain
from tats.sources.table import as_text
from tats.train import Evaluation

REPEATED = ("seed", "split_seed")
"""Cells that differ only in these are repeats of one row."""
_LATEX = {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "±": r"$\pm$"}
_LATEX |= {sign: f"\\{sign}" for sign in "&%$#_{}"} | {sign: f"${sign}$" for sign in "<>|"} | {"[": "{[}", "*": "{*}"}


@dataclass(frozen=True)
class Cell:
    settings: dict[str, Any]
    accuracy: float
    ci95: float
    split: str
    run: str | None
    mean: float
    """Of the accuracy, over this cell's repeats with other seeds and split seeds."""
    deviation: float | None
    """Their sample standard deviation; None for a single one."""
    repeats: int


@dataclass(frozen=True)
class Table:
    rows: list[list[str]]
    """The header first."""
    numbers: list[list[Any]]
    """The same for a spreadsheet, with one number to a column."""
    notes: list[str]


def _row_of(settings: Mapping[str, Any]) -> tuple[tuple[str, Any], ...]:
    return tuple((key, value) for key, value in settings.items() if key not in REPEATED)


def make_cells(grid: Sequence[dict[str, Any]], results: Sequence[Evaluation]) -> list[Cell]:
    by_row: dict[object, list[float]] = {}
    for settings, result in zip(grid, results, strict=True):
        by_row.setdefault(_row_of(settings), []).append(result.accuracy)
    cells = []
    for settings, one in zip(grid, results, strict=True):
        repeats = by_row[_row_of(settings)]
        spread = round(mean(repeats), 2), round(stdev(repeats), 2) if len(repeats) > 1 else None
        cells.append(Cell(settings, one.accuracy, one.ci95, one.split, one.run, *spread, len(repeats)))
    return cells


def table_of(cells: Sequence[Cell]) -> Table:
    """A row for each combination of the settings other than seeds."""
    by_row, repeats = {_row_of(cell.settings): cell for cell in cells}, cells[0].repeats
    keys = [key for key, _ in next(iter(by_row))]
    rows, numbers = [[*keys, "accuracy"]], list[list[Any]]([[*keys, "accuracy", "deviation", "repeats", "ci95"]])
    for row, cell in by_row.items():
        values, spread = [value for _, value in row], cell.ci95 if cell.deviation is None else cell.deviation
        rows.append([*map(str, values), f"{cell.mean:.1f} ± {spread:.1f}"])
        numbers.append([*values, cell.mean, cell.deviation, repeats, cell.ci95 if repeats == 1 else None])
    seeds = " and ".join(key.replace("_", " ") for key in REPEATED if key in cells[0].settings)
    meaning = f"Mean ± standard deviation of {repeats} repeats, by {seeds}."
    return Table(rows, numbers, [meaning if repeats > 1 else "± is the 95% interval over episodes."])


def _csv(table: Table) -> str:
    text = io.StringIO()
    rows = ([as_text(value) if isinstance(value, str) else value for value in row] for row in table.numbers)
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue()


def _markdown(table: Table) -> str:
    def escaped(text: str) -> str:
        return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", plain(text))

    head, *rows = ("| " + " | ".join(map(escaped, row)) + " |" for row in table.rows)
    return "\n".join([head, "|---" * len(table.rows[0]) + "|", *rows, "", *map(escaped, table.notes), ""])


def _latex(table: Table) -> str:
    """Needs no package."""
    head, *rows = (
        " & ".join(plain(text).translate(str.maketrans(_LATEX)) for text in row) + r" \\" for row in table.rows
    )
    begin, notes = rf"\begin{{tabular}}{{{'l' * len(table.rows[0])}}}", (f"% {plain(one)}" for one in table.notes)
    return "\n".join([*notes, begin, r"\hline", head, r"\hline", *rows, r"\hline", r"\end{tabular}", ""])


_FORMATS = {".csv": _csv, ".md": _markdown, ".tex": _latex}


def claim_tables(
    files: Location | Sequence[Location], overwrite: bool, inputs: Sequence[Location] = ()
) -> list[Output]:
    return [
        claim_output("--output", file, list(_FORMATS), overwrite=overwrite, inputs=inputs) for file in listed(files)
    ]


def write_tables(outputs: Sequence[Output], table: Table) -> None:
    for output in outputs:
        output.write(_FORMATS[output.suffix](table).encode())

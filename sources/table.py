"""Reads the tables that users write, as spreadsheets save them."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tats.errors import TatsError, some, suggestion
from tats.runtime.names import name_key
from tats.sources.clips import SPLITS, split_name
from tats.sources.records import Sheet, sheets_of

_HEADER_WITHIN_ROWS = 30
_OTHER_NAMES = {
    "label": ("class",),
    "path": ("file", "filename", "filepath", "video", "videopath", "videofile"),
    "split": (),
    "tube": ("tubeid",),
    "group": ("groupid",),
}
_NEARLY = ("s", "es", "name", "id", "number", "no")
_NUMBER = re.compile(r"[+-]?(?:\d+([.,])?\d*|([.,])\d+)(?:[eE][+-]?\d\d?)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = re.compile(r"[+-]?[1-9]\d{0,2}(?:([.,])\d{3}(?:\1\d{3})*(?!\1)[.,]\d+|([\s'])\d{3}(?:\2\d{3})*(?:[.,]\d+)?)")
"""Thousands that cannot be taken for decimals: 1,220.5 or 1.220,5 or 1 220."""
_SPREADSHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_NO_DATA = re.compile(r"```|((grand |sub-?)?totals?|sum|average|mean|count)\s*([:(][^/\\]*)?", re.IGNORECASE)
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_FIGURE = re.compile(r"([\d#][\d.,:%\s]*(\s\w+)?|#\S+|-)?")


class Table:
    """The rows below the header, read as they are asked for."""

    def __init__(self, sheet: Sheet, header_line: int, as_written: list[str], columns: list[str]) -> None:
        self.file, self._sheet, self._header_line, self._as_written = sheet.file, sheet, header_line, as_written
        self.columns = columns
        """Those that were asked for under that name; the others as written."""
        self.is_text = bool(sheet.separator)
        self._mark_lines: dict[str, int] = {}
        self._doubt: TatsError | None = None

    def error(self, problem: str, line: int | None = None) -> TatsError:
        return TatsError(f"{self.file}, line {line or self._header_line}: {problem}")

    def __iter__(self) -> Iterator["Row"]:
        width = len(self.columns)
        for line, cells in self._sheet.records():
            if line <= self._header_line or cells == self._as_written or _is_no_data(cells):  # Joined files repeat it.
                continue
            if self.is_text and any(cells[width:]):
                raise self.error(
                    f"{len(cells)} values under {width} columns. Quote any that holds the separator.", line
                )
            yield Row(self, line, dict(zip(self.columns, cells, strict=False)))

    def check_mark(self, mark: str, text: str, column: str, line: int) -> None:
        """1,250 is a decimal where semicolons separate, and 1.250 everywhere, unless the table uses both marks."""
        self._mark_lines.setdefault(mark, line)
        if _THOUSANDS.fullmatch(text):
            decimal = f"{float(text.replace(',', '.')):.4f}".replace(".", mark)
            doubt = f"the {column} {text!r} could be {text.replace(mark, '')} or {text.replace(',', '.')}."
            if mark == "," and self._sheet.separator != ";":
                raise self.error(f"{doubt} Write it so.", line)
            self._doubt = self._doubt or self.error(
                f"{doubt} Use one decimal mark throughout, or write {decimal}.", line
            )
        if self._doubt and len(self._mark_lines) > 1:
            raise self._doubt


@dataclass(frozen=True, slots=True)
class Row:
    table: Table
    line: int
    cells: Mapping[str, str]

    def error(self, problem: str) -> TatsError:
        return self.table.error(problem, self.line)

    def text(self, column: str) -> str | None:
        text = self.cells.get(column)
        if text and text[0] == "#" and _SPREADSHEET_ERROR.fullmatch(text):
            raise self.error(f"the {column} is {text}, a formula with no result. Mend it in a spreadsheet, and save.")
        return text or None

    def required(self, column: str) -> str:
        if not (text := self.text(column)):
            raise self.error(f"the {column} is empty. Fill it in or delete the row.")
        return text

    def name(self, column: str) -> str:
        """Without the apostrophe that `as_text` adds."""
        text = self.required(column)
        return from_text(text) if self.table.is_text else text

    def split(self) -> str | None:
        text = self.text("split")
        if text and not split_name(text):
            raise self.error(f"the split is {text!r}; use train, val or test.{suggestion(text.lower(), SPLITS)}")
        return split_name(text) if text else None

    def number(self, column: str, part: str | None = None, wanted: str = "a number") -> float:
        """The cell, or a `part` of it. Accepts a decimal comma."""
        text = self.required(column) if part is None else part
        if not (match := _NUMBER.fullmatch(text)):
            if grouped := _GROUPED.fullmatch(text):
                return self.number(column, text.replace(grouped[1] or grouped[2], ""), wanted)
            raise self.error(f"the {column} is {self.cells[column]!r}; give {wanted}.")
        if (mark := match[1] or match[2]) and ":" not in self.cells[column]:
            self.table.check_mark(mark, text, column, self.line)
        return float(text.replace(",", "."))


def as_text(name: str) -> str:
    """For a CSV file. A spreadsheet would run a name that starts like a formula."""
    return f"'{name}" if _FORMULA.match(name) else name


def from_text(cell: str) -> str:
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def read_table(file: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table:
    """A CSV file with any of , ; | or tab, or the sheet of a workbook that has the header. A title may come first."""
    if table := find_table(file, required, optional):
        return table
    raise TatsError(
        f"{file} has no header row with {', '.join(required)}. "
        f"Start it with the line: {','.join([*required, *optional])}"
    )


def find_table(file: Path, required: Sequence[str], optional: Sequence[str] = ()) -> Table | None:
    known, found = [*required, *optional], {}
    for sheet in sheets_of(file):
        for line, cells in islice(sheet.records(), _HEADER_WITHIN_ROWS):
            if set(columns := _column_names(cells, known)).issuperset(required):
                found[sheet.name] = Table(sheet, line, cells, columns)
                break
        if found and sheet.separator:
            break
    if not found:
        return None
    if len(found) > 1:
        raise TatsError(f"{file} has such a table on several sheets: {some(found)}. Hide or delete all but one.")
    (table,) = found.values()
    _check_header(table, known)
    return table


def _squashed(cell: str) -> str:
    return re.sub(r"[\W_]", "", name_key(cell))


def _column_names(cells: Sequence[str], known: Sequence[str]) -> list[str]:
    names = [_squashed(cell) for cell in cells]
    meant = {other: name for name in known if name not in names for other in _OTHER_NAMES.get(name, ())}
    return [name if name in known else meant.get(name, cell) for name, cell in zip(names, cells, strict=True)]


def _check_header(table: Table, known: Sequence[str]) -> None:
    for name in known:
        if table.columns.count(name) > 1:
            raise table.error(f"two columns mean {name!r}. Rename or delete one.")
    for name in (name for name in known if name in _OTHER_NAMES and name not in table.columns):
        nearly = {other + ending for other in (name, *_OTHER_NAMES[name]) for ending in _NEARLY}
        if near := [cell for cell in table.columns if _squashed(cell) in nearly]:
            raise table.error(f"the column {near[0]!r} would be ignored. Call it {name!r}.")


def _is_no_data(cells: Sequence[str]) -> bool:
    """A row of totals, or the fence around a pasted table."""
    filled = filter(None, cells)
    return bool(_NO_DATA.fullmatch(next(filled))) and all(map(_FIGURE.fullmatch, filled))

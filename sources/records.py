"""The rows of a CSV file or an Excel workbook as text, one at a time."""

import csv
import datetime
import os
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tats.errors import TatsError
from tats.runtime.progress import size_text

MOST_CSV_BYTES, MOST_WORKBOOK_BYTES = 10**9, 10**8
_WORKBOOKS, _OTHER_WORKBOOKS = (".xlsx", ".xlsm"), (".xls", ".xlsb", ".ods", ".numbers")
Records = Iterator[tuple[int, list[str]]]
"""The line number and the cells of each row that has any."""


@dataclass(frozen=True)
class Sheet:
    """One way to read a file: a sheet of a workbook, or a CSV file with one of the separators."""

    file: Path
    name: str | None = None
    separator: str | None = None

    def records(self) -> Records:
        return _csv_records(self.file, self.separator) if self.separator else _sheet_records(self.file, str(self.name))


def sheets_of(file: Path) -> list[Sheet]:
    """The likeliest first."""
    if not file.exists():
        raise TatsError(f"{file} does not exist. Check the path.")
    if file.suffix.lower() in _OTHER_WORKBOOKS:
        raise TatsError(f"{file} is in a format that tats does not read. Save it as .xlsx or CSV UTF-8.")
    if file.suffix.lower() in _WORKBOOKS:
        with _workbook(file, values=True) as book:
            return [Sheet(file, sheet.title) for sheet in book.worksheets if sheet.sheet_state == "visible"]
    _check_size(file, os.path.getsize(file), MOST_CSV_BYTES)
    with _text(file) as text:
        head = text.read(10_000)
    return [Sheet(file, separator=separator) for separator in sorted(",;\t|", key=head.count, reverse=True)]


def read_text(file: Path) -> str:
    """For formats that are parsed whole."""
    _check_size(file, os.path.getsize(file), MOST_WORKBOOK_BYTES)
    with _text(file) as text:
        return str(text.read())


def read_xml(file: Path) -> str:
    if "<!ENTITY" in (text := read_text(file)):
        raise TatsError(f"{file} defines XML entities, which no program that tats reads does. Export it again.")
    return text


def _check_size(file: Path, size_bytes: int, most_bytes: int) -> None:
    if size_bytes > most_bytes:
        raise TatsError(f"{file} holds {size_text(size_bytes)}, and the limit is {size_text(most_bytes)}. Split it.")


@contextmanager
def _text(file: Path) -> Iterator[Any]:
    try:
        with file.open(encoding="utf-8-sig") as text:
            yield text
    except UnicodeDecodeError as error:
        raise TatsError(f"{file} is not UTF-8 text. If it is a list, save it as CSV UTF-8 or .xlsx.") from error


def _csv_records(file: Path, separator: str) -> Records:
    with _text(file) as text:
        reader = csv.reader(text, delimiter=separator, skipinitialspace=separator != "\t")
        line = 0
        try:
            for record in reader:
                if reader.line_num - line > 1 and any(separator in cell and "\n" in cell for cell in record):
                    raise TatsError(f"{file}, line {line + 1}: a value runs on into the next rows. Check its quotes.")
                line = reader.line_num
                if any(cells := [cell.strip() for cell in record]):
                    yield line, cells
        except csv.Error as error:
            raise TatsError(f"{file}, line {reader.line_num}: {error}. Check its quotes.") from error


@contextmanager
def _workbook(file: Path, *, values: bool) -> Iterator[Any]:
    import openpyxl

    try:
        with zipfile.ZipFile(file) as archive:
            _check_size(file, sum(entry.file_size for entry in archive.infolist()), MOST_WORKBOOK_BYTES)
        with warnings.catch_warnings(action="ignore"):  # About styles and extensions, which are of no use here.
            book = openpyxl.load_workbook(file, read_only=True, data_only=values)
        with closing(book):
            yield book
    except (zipfile.BadZipFile, KeyError, ValueError, TypeError, SyntaxError) as error:
        raise TatsError(f"{file} is damaged, locked or no workbook. Save it again as .xlsx or CSV UTF-8.") from error


def _sheet_records(file: Path, name: str) -> Records:
    with _workbook(file, values=True) as shown, _workbook(file, values=False) as typed:
        sheets = shown[name], typed[name]
        for sheet in sheets:
            sheet.reset_dimensions()  # Some programs declare too few rows.
        for line, (row, formulas) in enumerate(zip(*(sheet.iter_rows() for sheet in sheets), strict=True), 1):
            if any(cells := [_cell_text(cell, formula) for cell, formula in zip(row, formulas, strict=True)]):
                yield line, cells


def _cell_text(cell: Any, formula: Any) -> str:
    """What saving as CSV would give, but with every digit."""
    value = cell.value
    if value is None:
        return "#UNCALCULATED!" if formula.data_type == "f" and cell.data_type == "n" else ""
    if isinstance(value, datetime.time):
        value = datetime.datetime.combine(datetime.date.min, value) - datetime.datetime.min
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(value.total_seconds(), 60)
        clock = "{:.0f}:{:02.0f}".format(*divmod(minutes, 60))
        # Excel takes a typed 1:02 for hours and minutes, and shows it as typed.
        return f"{clock}:{seconds:09.6f}" if seconds or "s" in cell.number_format.lower() else clock
    return f"{value:.15g}" if isinstance(value, float) else str(value).strip()

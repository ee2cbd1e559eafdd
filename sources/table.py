"""Reads the small tables that users write, as spreadsheets save them."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from tats.errors import TatsError, suggestion
from tats.sources.clips import SPLITS, split_name

_HEADER_WITHIN_ROWS = 30
_OTHER_NAMES = {"label": ("class",), "path": ("file", "filename", "video")}
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d\d?)?")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


@dataclass(frozen=True)
class Row:
    file: Path
    line: int
    cells: Mapping[str, str]

    def error(self, problem: str) -> TatsError:
        return TatsError(f"{self.file}, line {self.line}: {problem}")

    def text(self, column: str) -> str | None:
        return self.cells.get(column) or None

    def required(self, column: str) -> str:
        if not self.cells.get(column):
            raise self.error(f"the {column} is empty. Fill it in or delete the row.")
        return self.cells[column]

    def split(self) -> str | None:
        text = self.text("split")
        if text and not split_name(text):
            raise self.error(f"the split is {text!r}; use train, val or test.{suggestion(text.lower(), SPLITS)}")
        return split_name(text) if text else None

    def number(self, column: str) -> float:
        """Accepts a decimal comma."""
        return self._parsed(column, self.required(column), "a number")

    def seconds(self, column: str) -> float | None:
        """Accepts 75.5, 75,5, 1:15.5 and 0:01:15.5."""
        text = self.text(column)
        if text is None:
            return None
        wanted = "seconds, such as 12.5, or h:mm:ss"
        if text.startswith("-") or text.count(":") > 2:
            raise self.error(f"the {column} is {text!r}; give {wanted}.")
        parts = reversed(text.split(":"))
        return sum(self._parsed(column, part, wanted) * 60.0**power for power, part in enumerate(parts))

    def _parsed(self, column: str, text: str, wanted: str) -> float:
        if not _NUMBER.fullmatch(text):
            raise self.error(f"the {column} is {self.cells[column]!r}; give {wanted}.")
        if "," in text and text == self.cells[column] and _THOUSANDS.fullmatch(text):
            raise self.error(
                f"the {column} {text!r} could be {text.replace(',', '')} or {text.replace(',', '.')}. Write it so."
            )
        return float(text.replace(",", "."))


def read_table(file: Path, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
    """The rows below the header, which may follow a title and use any of , ; | or tab."""
    try:
        text = file.read_text(encoding="utf-8-sig")
    except FileNotFoundError as error:
        raise TatsError(f"{file} does not exist. Check the path.") from error
    except UnicodeDecodeError as error:
        raise TatsError(f"{file} is not UTF-8 text. If it is a list, save it as CSV UTF-8.") from error
    for delimiter in sorted(",;\t|", key=text[:10_000].count, reverse=True):
        records = _records(file, text, delimiter)
        for line, cells in islice(records, _HEADER_WITHIN_ROWS):
            header = _column_names(cells, [*required, *optional])
            if set(header).issuperset(required):
                _check_header(Row(file, line, {}), header, [*required, *optional])
                return list(_rows(file, header, cells, records))
    raise TatsError(
        f"{file} has no header row with {', '.join(required)}. "
        f"Start it with the line: {','.join([*required, *optional])}"
    )


def _records(file: Path, text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=delimiter != "\t")
    line = 0
    try:
        for record in reader:
            cells = [cell.strip() for cell in record]
            if reader.line_num - line > 1 and any(cell.count(delimiter) and "\n" in cell for cell in record):
                raise TatsError(f"{file}, line {line + 1}: a value runs on into the next rows. Check its quotes.")
            line = reader.line_num
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        raise TatsError(f"{file}, line {reader.line_num}: {error}. Check its quotes.") from error


def _column_names(cells: Sequence[str], known: Sequence[str]) -> list[str]:
    names = [re.sub(r"[ _]*(\((s|sec|seconds)\)|_s|seconds|time)$", "", cell.casefold()) for cell in cells]
    meant = {other: name for name in known if name not in names for other in _OTHER_NAMES.get(name, ())}
    return [meant.get(name, name) for name in names]


def _check_header(row: Row, header: Sequence[str], known: Sequence[str]) -> None:
    for name in known:
        if header.count(name) > 1:
            raise row.error(f"two columns mean {name!r}. Rename or delete one.")
        if name not in header and (near := [cell for cell in header if cell in (f"{name}s", f"{name}_name")]):
            raise row.error(f"the column {near[0]!r} would be ignored. Call it {name!r}.")


def _rows(
    file: Path, header: Sequence[str], as_written: Sequence[str], records: Iterator[tuple[int, list[str]]]
) -> Iterator[Row]:
    for line, cells in records:
        row = Row(file, line, dict(zip(header, cells, strict=False)))
        if any(cells[len(header) :]):
            raise row.error(f"{len(cells)} values under {len(header)} columns. Quote any that holds the separator.")
        if cells != as_written:  # Joined files repeat the header.
            yield row

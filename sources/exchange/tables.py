"""tats' own table of events, as CSV, a workbook or JSON. The first two are lists, which every command reads."""

import csv
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tats.errors import TatsError
from tats.runtime.progress import plain
from tats.sources.exchange.marks import Event, Format, Locate, Target
from tats.sources.records import read_text
from tats.sources.table import as_text

TABLES = (".csv", ".tsv", ".xlsx")


def write_rows(file: Path, suffix: str, rows: Iterable[Sequence[Any]]) -> None:
    """No text becomes a formula."""
    if suffix != ".xlsx":
        cells = [[as_text(cell) if isinstance(cell, str) else cell for cell in row] for row in rows]
        # Excel reads accents rightly only after a byte order mark, which other programs need not meet.
        ascii_only = all(str(cell).isascii() for row in cells for cell in row)
        with file.open("w", encoding="utf-8" if ascii_only else "utf-8-sig", newline="") as text:
            csv.writer(text, delimiter="\t" if suffix == ".tsv" else ",", lineterminator="\n").writerows(cells)
        return
    import openpyxl

    book = openpyxl.Workbook()
    for line, row in enumerate(rows, 1):
        for column, value in enumerate(row, 1):
            cell = book.worksheets[0].cell(line, column, plain(value) if isinstance(value, str) else value)
            cell.data_type = "s" if isinstance(value, str) else cell.data_type
    book.save(file)


def _write_table(file: Path, events: Sequence[Event], target: Target) -> None:
    further = [name for name in ("actor", "status") if any(getattr(event, name) is not None for event in events)]
    columns = ["label", "start", "end", "score", *further]
    rows = ([target.name(event.video), *(getattr(event, name) for name in columns)] for event in events)
    write_rows(file, target.suffix, [["video", *columns], *rows])


def _write_json(file: Path, events: Sequence[Event], target: Target) -> None:
    records = [replace(event, video=target.name(event.video)).record() for event in events]
    file.write_text(json.dumps(records, indent=1) + "\n")


def json_records(file: Path) -> list[dict[str, Any]]:
    try:
        records = json.loads(read_text(file))
    except (ValueError, RecursionError) as error:
        raise TatsError(f"{file} is not JSON ({error}). Export it again.") from error
    if not isinstance(records, list) or not all(isinstance(record, dict) for record in records):
        raise TatsError(f"{file} is no list of events or of Label Studio's tasks. Export it again.")
    return records


def _read_json(file: Path, locate: Locate) -> Iterator[Event]:
    for record in json_records(file):
        yield Event(locate(record["video"]), str(record["label"]), float(record["start"]), float(record["end"]))


TABLE, JSON = Format(TABLES, _write_table), Format((".json",), _write_json, _read_json)

"""Append-only Parquet tables. Each writer adds a part; for each id the highest generation counts."""

import json
import uuid
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import google_crc32c
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from tats.errors import DamagedStore
from tats.store.files import Files

MERGE_AFTER_PARTS = 64

CATALOG_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "generation": pa.int32(),
        "source": pa.string(),
        "benchmark": pa.string(),
        "path": pa.string(),
        "start": pa.float64(),
        "end": pa.float64(),
        "label": pa.string(),
        "split": pa.string(),
        "group": pa.string(),
        "retired": pa.bool_(),
        "window_of": pa.string(),
    }
)
FEATURE_SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "generation": pa.int32(),
        "error": pa.string(),
        "segment": pa.string(),
        "row": pa.int32(),
        "length": pa.int32(),
        "record_offset": pa.int64(),
        "layout_crc32c": pa.uint32(),
        "bytes": pa.int64(),
        "source_bytes": pa.int64(),
        "source_mtime_ns": pa.int64(),
        "source_stamp": pa.int64(),
        "source_sha256": pa.string(),
        "read_as": pa.string(),
        "corrections": pa.string(),
        "loss": pa.string(),
        "tracks_sha256": pa.string(),
        "width": pa.int32(),
        "height": pa.int32(),
        "frame_count": pa.int64(),
        "made_with": pa.string(),
        "motion": pa.float32(),
        "visibility": pa.float32(),
    }
)


def _write(files: Files, stem: str, table: pa.Table) -> None:
    sink = pa.BufferOutputStream()
    pq.write_table(table, sink)
    data = sink.getvalue().to_pybytes()
    files.write(f"{stem}-{google_crc32c.value(data):08x}.parquet", data)


def write_part(
    files: Files, folder: str, schema: pa.Schema, rows: Sequence[Mapping[str, Any]], stem: str | None = None
) -> None:
    if rows:
        _write(files, f"{folder}/{stem or uuid.uuid4().hex}", pa.Table.from_pylist(list(rows), schema))


def read_part(files: Files, name: str) -> pa.Table:
    data = files.read(name)
    if not name.endswith(f"-{google_crc32c.value(data):08x}.parquet"):
        raise DamagedStore(
            f"{files.path(name)} fails its checksum. Run `tats inspect-store {files.location} --repair`, "
            "then the extraction again."
        )
    return pq.ParquetFile(pa.BufferReader(data)).read(use_threads=False)


def part_names(files: Files, folder: str) -> list[str]:
    return [name for name in files.names(folder) if name.endswith(".parquet")]


def merged_folder(folder: str) -> str:
    return f"{folder}-merged"


def read_table(files: Files, folder: str, schema: pa.Schema, *, merge: bool = False) -> pa.Table:
    """The current row of every id. With `merge`, leaves a merged copy that spares later readers the parts."""
    parts = part_names(files, folder)
    copies = part_names(files, merged_folder(folder))
    tables, covered = [schema.empty_table()], set()
    if copies:
        try:
            merged = read_part(files, f"{merged_folder(folder)}/{copies[-1]}")
            listed = set(json.loads(merged.schema.metadata[b"parts"]))
            if listed.issubset(parts):
                tables, covered = [*tables, merged.replace_schema_metadata()], listed
        except (FileNotFoundError, DamagedStore):
            pass  # The copy is only a shortcut; the parts are the record.
    fresh = [f"{folder}/{name}" for name in parts if name not in covered]
    with ThreadPoolExecutor(2 if files.is_local else 32) as pool:
        tables += pool.map(lambda name: read_part(files, name), fresh)
    table = joined(tables).combine_chunks()
    if fresh:
        table = current_rows(table)
    if merge and len(fresh) >= MERGE_AFTER_PARTS:
        stem = f"{merged_folder(folder)}/{len(parts):09d}-{uuid.uuid4().hex}"
        _write(files, stem, table.replace_schema_metadata({"parts": json.dumps(parts)}))
        for name in copies:
            files.remove(f"{merged_folder(folder)}/{name}")
    return table


def joined(tables: Sequence[pa.Table]) -> pa.Table:
    """A column that some parts lack is null in their rows, so that columns can be added within a version."""
    return pa.concat_tables(tables, promote_options="default")


def current_rows(table: pa.Table) -> pa.Table:
    ids = pc.dictionary_encode(table["id"]).combine_chunks()
    if len(ids.dictionary) == len(table):
        return table
    codes = ids.indices.to_numpy()
    rank = table["generation"].to_numpy().astype(np.int64) * 2
    if "error" in table.column_names:
        rank += table["error"].is_null().to_numpy()  # Of two jobs that raced, the one that succeeded counts.
    order = np.lexsort((rank, codes))
    is_last = np.append(np.diff(codes[order]) != 0, True)
    return table.take(order[is_last])


def aligned(table: pa.Table, ids: pa.Array | pa.ChunkedArray) -> pa.Table:
    """One row for each of `ids`, in their order; all null where the table has none."""
    return table.take(pc.index_in(ids, value_set=table["id"].combine_chunks()))


def with_footage(table: pa.Table) -> pa.Table:
    """Adds a column that is equal for rows made from the same frames."""
    corrections = table["corrections"].fill_null("")
    return table.append_column("footage", pc.binary_join_element_wise(table["source_sha256"], corrections, ""))


def pair_state(tracks: pa.Table, tokens: pa.Table) -> tuple[pa.ChunkedArray, pa.ChunkedArray]:
    """For aligned rows: whether each clip is complete, and its error if it failed."""
    errors = pc.coalesce(tracks["error"], tokens["error"])
    # Tracks of one version of a video are never paired with tokens of another.
    same_video = pc.equal(tracks["footage"], tokens["footage"]).fill_null(False)
    return pc.and_(same_video, errors.is_null()), errors


def rows_by_id(table: pa.Table) -> dict[str, dict[str, Any]]:
    return {row["id"]: row for row in table.to_pylist()}

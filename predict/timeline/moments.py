"""A recording as descriptions of its moments, and the cache that keeps them."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import islice
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tats.extract.moments.reading import Extent
from tats.runtime.durable import replacing
from tats.runtime.user_cache import RECORDINGS, cache_folder, trim_recordings

VERSION = 1
"""Raise it with a change that moves any description. Saved recognisers must then be migrated."""
Moments = Mapping[str, np.ndarray]
"""float16 [moments, width], by the description's name."""
_PARTS_A_GROUP = 32


def count(moments: Moments) -> int:
    return len(moments["motion"])


def joined(parts: Sequence[Moments]) -> Moments:
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def taken(moments: Moments, some: slice | np.ndarray) -> Moments:
    return {name: values[some] for name, values in moments.items()}


@dataclass(frozen=True)
class Described:
    """A recording whose moments are read a few minutes at a time, so that memory does not grow with it."""

    extent: Extent
    count: int
    parts: Callable[[], Iterable[Moments]]

    @classmethod
    def of(cls, moments: Moments, seconds: float) -> "Described":
        return cls(Extent(seconds), count(moments), lambda: [moments])


def cache_file(*identity: object) -> Path:
    return (
        cache_folder() / RECORDINGS / f"{hashlib.sha256(repr((VERSION, identity)).encode()).hexdigest()[:32]}.parquet"
    )


def read_cached(file: Path) -> Described | None:
    """None if it is missing or damaged."""
    try:
        opened = pq.ParquetFile(file, page_checksum_verification=True)
        extent = Extent(**json.loads(opened.metadata.metadata[b"extent"]))

        def parts() -> Iterator[Moments]:
            for number in range(opened.num_row_groups):
                table = opened.read_row_group(number, use_threads=False).combine_chunks()
                columns = {name: table[name].chunk(0).buffers()[1] for name in table.column_names}
                yield {name: np.frombuffer(data, np.float16).reshape(len(table), -1) for name, data in columns.items()}

        found = Described(extent, sum(map(count, parts())), parts)
    except (OSError, pa.ArrowException, ValueError, KeyError, TypeError):
        return None
    with suppress(OSError):
        os.utime(file)  # The cache lets go of what was used longest ago.
    return found


def write_cached(file: Path, parts: Iterator[Moments], extent: Callable[[], Extent]) -> None:
    """The `extent` is known once the parts are used up."""
    tables = (_as_table(joined(group)) for group in iter(lambda: list(islice(parts, _PARTS_A_GROUP)), []))
    first = next(tables)
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False, "write_page_checksum": True}
    with replacing(file) as partial, pq.ParquetWriter(partial, first.schema, **options) as writer:
        writer.write_table(first)
        for table in tables:
            writer.write_table(table)
        writer.add_key_value_metadata({"extent": json.dumps(asdict(extent()))})
    trim_recordings(keep=file)


def _as_table(moments: Moments) -> pa.Table:
    return pa.table(
        {
            name: pa.Array.from_buffers(pa.binary(values[0].nbytes), len(values), [None, pa.py_buffer(values)])
            for name, values in moments.items()
        }
    )

"""A segment: one immutable Zarr group with a shard per array and a checksummed chunk per clip."""

import json
import time
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import google_crc32c
import numpy as np

from tats.errors import DamagedStore
from tats.store import index
from tats.store.arrays import ARRAYS, Arrays, ArraySpec
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.leftovers import ABANDONED_AFTER_SECONDS
from tats.store.shard import Piece, Shape, checked, encode_shard, record_layout, table_bytes


@dataclass(frozen=True)
class Entry:
    """One clip's index columns and arrays. A failed clip has an `error` column and no arrays."""

    columns: Mapping[str, Any]
    arrays: Arrays | None = None


def commit(files: Files, features: FeatureSet, entries: Sequence[Entry]) -> int:
    """Writes the arrays, then the index part that makes them count. Returns the bytes written."""
    segment, specs = uuid.uuid4().hex, ARRAYS[features.kind]
    clips = [(entry.columns, entry.arrays) for entry in entries if entry.arrays is not None]
    rows = [dict(entry.columns) for entry in entries if entry.arrays is None]
    contents: dict[str, Sequence[Piece]] = {}
    total_bytes = 0
    if clips:
        documents = [_group_document()]
        record_offsets: list[int | None] = [None] * len(clips)
        for name in sorted(specs):
            shape = max(arrays[name].shape for _, arrays in clips)
            documents.append(_array_document(specs[name], len(clips), shape))
            contents[_shard_name(name, shape)], offsets = encode_shard(name, specs, shape, [a for _, a in clips])
            record_offsets = [*offsets] if specs[name].leads_record else record_offsets
        contents |= {name: [data] for name, data in zip(_layout_files(features), documents, strict=True)}
        total_bytes = sum(len(piece) for pieces in contents.values() for piece in pieces)
        layout_crc = google_crc32c.value(b"".join(documents))
        shared = {"segment": segment, "layout_crc32c": layout_crc, "bytes": total_bytes // len(clips)}
        ragged = next((name for name, spec in specs.items() if spec.ragged), None)
        for row, (columns, arrays) in enumerate(clips):
            place = {"row": row, "record_offset": record_offsets[row], "length": ragged and len(arrays[ragged])}
            rows.append({**columns, **shared, **place})
    folder = segment_folder(features, segment)
    try:
        started = time.time()
        _write_all(files, folder, contents)
        if time.time() - started > ABANDONED_AFTER_SECONDS / 2:  # The job was suspended, and may have been given up.
            _write_all(files, folder, contents)
    except OSError:
        for name in contents:  # On a full disk, give the space back.
            with suppress(OSError):
                files.remove(f"{folder}/{name}")
        raise
    index.write_part(files, features.index, index.FEATURE_SCHEMA, rows, stem=segment)
    return total_bytes


def _write_all(files: Files, folder: str, contents: Mapping[str, Sequence[Piece]]) -> None:
    for name, pieces in contents.items():
        files.write(f"{folder}/{name}", *pieces)


def segment_folder(features: FeatureSet, segment: str) -> str:
    return f"{features.folder}/segments/{segment}.zarr"


def _layout_files(features: FeatureSet) -> list[str]:
    return ["zarr.json", *(f"{name}/zarr.json" for name in sorted(ARRAYS[features.kind]))]


def _group_document() -> bytes:
    import zarr

    documents: dict[str, Any] = {}
    zarr.create_group(zarr.storage.MemoryStore(documents))
    return bytes(documents["zarr.json"].to_bytes())


@lru_cache(maxsize=256)
def _array_document(spec: ArraySpec, clip_count: int, shape: Shape) -> bytes:
    """zarr writes only the layout: its own stores never sync, and it copies a shard several times."""
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec

    documents: dict[str, Any] = {}
    zarr.create_array(
        zarr.storage.MemoryStore(documents),
        shape=(clip_count, *shape),
        dtype=spec.dtype,
        chunks=(1, *shape),
        shards=(clip_count, *shape),
        compressors=[ZstdCodec(level=1), Crc32cCodec()] if spec.compressed else [Crc32cCodec()],
        fill_value=np.nan if np.dtype(spec.dtype).kind == "f" else 0,
        chunk_key_encoding={"name": "default", "separator": "."},
        dimension_names=("clip", *spec.axes),
    )
    return bytes(documents["zarr.json"].to_bytes())


def _shard_name(array: str, clip_shape: Sequence[int]) -> str:
    return f"{array}/c" + ".0" * (len(clip_shape) + 1)


class SegmentReader:
    """Reads chunks straight from the shards: zarr would return fill values for a lost one, and is slower."""

    def __init__(self, files: Files, features: FeatureSet, segment: str, layout_crc32c: int) -> None:
        self._files = files
        self._folder = segment_folder(features, segment)
        self._kind, self._specs = features.kind, ARRAYS[features.kind]
        try:
            documents = [files.read(f"{self._folder}/{name}") for name in _layout_files(features)]
        except FileNotFoundError as error:
            raise DamagedStore(f"{files.path(self._folder)} has lost a zarr.json") from error
        if google_crc32c.value(b"".join(documents)) != layout_crc32c:
            raise DamagedStore(f"a zarr.json in {files.path(self._folder)} fails its checksum")
        shapes = dict(zip(sorted(self._specs), (json.loads(one)["shape"] for one in documents[1:]), strict=True))
        self._clip_count = next(iter(shapes.values()))[0]
        self._shapes: dict[str, Shape] = {name: tuple(shape[1:]) for name, shape in shapes.items()}
        self._shards = {name: f"{self._folder}/{_shard_name(name, shape)}" for name, shape in self._shapes.items()}
        self._extents: dict[str, np.ndarray] = {}
        # A record's layout depends on its length, and not on what the segment pads that to.
        self._unpadded = tuple((name, self._shapes[name][spec.ragged :]) for name, spec in self._specs.items())

    def read(self, row: int, length: int | None, names: Iterable[str] = ()) -> dict[str, np.ndarray]:
        """The arrays `names`, or all, each from its own shard."""
        return {name: self._read_array(name, row, length) for name in names or self._specs}

    def read_record(self, offset: int, length: int | None) -> dict[str, np.ndarray]:
        """All of a clip's arrays in one read."""
        places, size = record_layout(self._kind, self._unpadded, length)
        data = self._checked_read(places[0][0], offset, offset + size)
        return {name: np.ndarray(shape, dtype, data, start) for name, shape, dtype, start in places}

    def _read_array(self, name: str, row: int, length: int | None) -> np.ndarray:
        if name not in self._extents:
            table = self._checked_read(name, -table_bytes(self._clip_count))
            self._extents[name] = np.frombuffer(table, "<u8").reshape(self._clip_count, 2)
        spec, (offset, size) = self._specs[name], self._extents[name][row].tolist()
        data = self._checked_read(name, offset, offset + size)
        if spec.compressed:
            from numcodecs import zstd

            data = zstd.decompress(data)
        array = np.frombuffer(data, spec.dtype).reshape(self._shapes[name])
        return array[:length] if spec.ragged else array

    def _checked_read(self, name: str, start: int, end: int | None = None) -> memoryview:
        shard = self._shards[name]
        try:
            data = self._files.read(shard, start, end)
            if len(data) != (end or 0) - start:  # A record cut right after its first chunk would pass the checksum.
                raise ValueError("cut short")
            return checked(data)
        except FileNotFoundError as error:
            raise DamagedStore(f"{self._files.path(shard)} is missing") from error
        except ValueError as error:
            raise DamagedStore(f"{self._files.path(shard)} fails its checksum") from error

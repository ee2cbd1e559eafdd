"""A segment: one immutable Zarr group with a shard per array and a checksummed chunk per clip."""

import json
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import google_crc32c
import numpy as np

from tats.errors import DamagedStore
from tats.store import index
from tats.store.arrays import ARRAYS, RAGGED_AXES, ArraySpec
from tats.store.files import Files
from tats.store.layout import FeatureSet


@dataclass(frozen=True)
class Entry:
    """One clip's index columns and arrays. A failed clip has an `error` column and no arrays."""

    columns: Mapping[str, Any]
    arrays: Mapping[str, np.ndarray] | None = None


def commit(files: Files, features: FeatureSet, entries: Sequence[Entry]) -> int:
    """Writes the arrays, then the index part that makes them count. Returns the bytes written."""
    segment = uuid.uuid4().hex
    clips = [(entry.columns, entry.arrays) for entry in entries if entry.arrays is not None]
    rows = [dict(entry.columns) for entry in entries if entry.arrays is None]
    specs = ARRAYS[features.kind]
    contents = _encode(specs, [arrays for _, arrays in clips]) if clips else {}
    total_bytes = sum(len(data) for data in contents.values())
    if clips:
        layout_crc = google_crc32c.value(b"".join(contents[name] for name in _layout_files(features)))
        shared = {"segment": segment, "layout_crc32c": layout_crc, "bytes": total_bytes // len(clips)}
        ragged = next((name for name, spec in specs.items() if spec.axes[0] in RAGGED_AXES), None)
        for row, (columns, arrays) in enumerate(clips):
            rows.append({**columns, **shared, "row": row, "length": len(arrays[ragged]) if ragged else None})
    folder = segment_folder(features, segment)
    try:
        for name, data in contents.items():
            files.write(f"{folder}/{name}", data)
    except OSError:
        for name in contents:  # On a full disk, give the space back.
            with suppress(OSError):
                files.remove(f"{folder}/{name}")
        raise
    index.write_part(files, features.index, index.FEATURE_SCHEMA, rows, stem=segment)
    return total_bytes


def segment_folder(features: FeatureSet, segment: str) -> str:
    return f"{features.folder}/segments/{segment}.zarr"


def _layout_files(features: FeatureSet) -> list[str]:
    return ["zarr.json", *(f"{name}/zarr.json" for name in sorted(ARRAYS[features.kind]))]


def _encode(specs: Mapping[str, ArraySpec], clips: Sequence[Mapping[str, np.ndarray]]) -> dict[str, bytes]:
    """The segment's files. zarr writes the layout; its own stores never sync, and it copies a shard several times."""
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec

    documents: dict[str, Any] = {}
    group, shards = zarr.create_group(zarr.storage.MemoryStore(documents)), {}
    for name, spec in specs.items():
        shape = max(clip[name].shape for clip in clips)
        group.create_array(
            name,
            shape=(len(clips), *shape),
            dtype=spec.dtype,
            chunks=(1, *shape),
            shards=(len(clips), *shape),
            compressors=[ZstdCodec(level=1), Crc32cCodec()] if spec.compressed else [Crc32cCodec()],
            fill_value=np.nan if np.dtype(spec.dtype).kind == "f" else 0,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=("clip", *spec.axes),
        )
        shards[_shard_name(name, shape)] = _shard(spec, shape, [clip[name] for clip in clips])
    return {name: buffer.to_bytes() for name, buffer in documents.items()} | shards


def _shard_name(array: str, clip_shape: Sequence[int]) -> str:
    return f"{array}/c" + ".0" * (len(clip_shape) + 1)


def _shard(spec: ArraySpec, shape: tuple[int, ...], arrays: Sequence[np.ndarray]) -> bytes:
    """A chunk for each array, then the table of their offsets and sizes; each ends in its checksum."""
    from numcodecs import zstd

    chunks = []
    for array in arrays:
        if array.shape != shape:
            array = np.concatenate([array, np.zeros((shape[0] - len(array), *shape[1:]), array.dtype)])
        data = array.astype(spec.dtype, copy=False).tobytes()
        chunks.append(zstd.compress(data, 1) if spec.compressed else data)
    sizes = np.array([len(chunk) + 4 for chunk in chunks])
    table = np.column_stack([sizes.cumsum() - sizes, sizes]).astype("<u8").tobytes()
    return b"".join(
        part for data in (*chunks, table) for part in (data, google_crc32c.value(data).to_bytes(4, "little"))
    )


def _checked(data: bytes) -> memoryview:
    # The CRC of any message followed by its own CRC is this constant, so nothing is copied to check it.
    if len(data) < 4 or google_crc32c.value(data) != 0x48674BC7:
        raise ValueError("wrong checksum")
    return memoryview(data)[:-4]


class SegmentReader:
    """Reads chunks straight from the shards: zarr would return fill values for a lost one, and is slower."""

    def __init__(self, files: Files, features: FeatureSet, segment: str, layout_crc32c: int) -> None:
        self._files = files
        self._folder = segment_folder(features, segment)
        self._specs = ARRAYS[features.kind]
        try:
            documents = [files.read(f"{self._folder}/{name}") for name in _layout_files(features)]
        except FileNotFoundError as error:
            raise DamagedStore(f"{files.path(self._folder)} has lost a zarr.json") from error
        if google_crc32c.value(b"".join(documents)) != layout_crc32c:
            raise DamagedStore(f"a zarr.json in {files.path(self._folder)} fails its checksum")
        shapes = (json.loads(document)["shape"] for document in documents[1:])
        self._shapes = dict(zip(sorted(self._specs), shapes, strict=True))
        self._extents: dict[str, np.ndarray] = {}

    def read(self, row: int, length: int | None, names: Iterable[str] = ()) -> dict[str, np.ndarray]:
        """The arrays `names`, or all."""
        return {name: self._read_array(name, row, length) for name in names or self._specs}

    def _read_array(self, name: str, row: int, length: int | None) -> np.ndarray:
        spec, (clip_count, *shape) = self._specs[name], self._shapes[name]
        shard = f"{self._folder}/{_shard_name(name, shape)}"
        try:
            if name not in self._extents:
                table = _checked(self._files.read(shard, start=-(16 * clip_count + 4)))
                self._extents[name] = np.frombuffer(table, "<u8").reshape(clip_count, 2)
            offset, size = self._extents[name][row].tolist()
            data = _checked(self._files.read(shard, offset, offset + size))
            if spec.compressed:
                from numcodecs import zstd

                data = zstd.decompress(data)
            array = np.frombuffer(data, spec.dtype).reshape(shape)
        except FileNotFoundError as error:
            raise DamagedStore(f"{self._files.path(shard)} is missing") from error
        except ValueError as error:
            raise DamagedStore(f"{self._files.path(shard)} fails its checksum") from error
        return array[:length] if spec.axes[0] in RAGGED_AXES else array

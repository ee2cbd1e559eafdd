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
    """The segment's files. Built in memory because zarr's own stores never sync to disk."""
    import zarr
    from zarr.codecs import Crc32cCodec, ZstdCodec

    contents: dict[str, Any] = {}
    group = zarr.create_group(zarr.storage.MemoryStore(contents))
    for name, spec in specs.items():
        shape = max(clip[name].shape for clip in clips)
        stacked = np.zeros((len(clips), *shape), spec.dtype)
        for row, clip in enumerate(clips):
            stacked[row, : len(clip[name])] = clip[name]
        array = group.create_array(
            name,
            shape=stacked.shape,
            dtype=spec.dtype,
            chunks=(1, *shape),
            shards=stacked.shape,
            compressors=[ZstdCodec(level=1), Crc32cCodec()] if spec.compressed else [Crc32cCodec()],
            fill_value=np.nan if stacked.dtype.kind == "f" else 0,
            chunk_key_encoding={"name": "default", "separator": "."},
            dimension_names=("clip", *spec.axes),
            config={"write_empty_chunks": True},
        )
        array[...] = stacked
    return {name: buffer.to_bytes() for name, buffer in contents.items()}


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
        shard = f"{self._folder}/{name}/c" + ".0" * (len(shape) + 1)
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

"""The bytes of a shard: a checksummed chunk for each clip, then the table of where they are.

Zarr allows gaps between a shard's chunks. One array of a kind uses them for a copy of the clip's other arrays, so that
a clip is a single read: its record.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import prod

import google_crc32c
import numpy as np

from tats.store.arrays import ARRAYS, ArraySpec

# The CRC of any message followed by its own CRC is this constant, so nothing is copied to check or extend one.
_RESIDUE = 0x48674BC7
_CRC_BYTES, _ALIGNMENT = 4, 8
Piece = bytes | np.ndarray
Shape = tuple[int, ...]


def checked(data: bytes) -> memoryview:
    if len(data) < _CRC_BYTES or google_crc32c.value(data) != _RESIDUE:
        raise ValueError("wrong checksum")
    return memoryview(data)[:-_CRC_BYTES]


def _sealed(data: Piece, crc_before: int = 0) -> list[Piece]:
    return [data, google_crc32c.extend(crc_before, data).to_bytes(_CRC_BYTES, "little")]


def _raw(array: np.ndarray, spec: ArraySpec) -> np.ndarray:
    return np.ascontiguousarray(array, spec.dtype).reshape(-1).view(np.uint8)


def table_bytes(clip_count: int) -> int:
    return 16 * clip_count + _CRC_BYTES


def encode_shard(
    name: str, specs: Mapping[str, ArraySpec], shape: Shape, clips: Sequence[Mapping[str, np.ndarray]]
) -> tuple[list[Piece], list[int]]:
    """The shard of the array `name`, in pieces, and the offset of each clip's chunk."""
    from numcodecs import zstd

    spec, pieces, extents, end = specs[name], [], [], 0
    for arrays in clips:
        array = arrays[name]
        if array.shape != shape:
            array = np.concatenate([array, np.zeros((shape[0] - len(array), *shape[1:]), array.dtype)])
        chunk = _sealed(zstd.compress(_raw(array, spec), 1) if spec.compressed else _raw(array, spec))
        extents.append((end, sum(map(len, chunk))))
        if spec.leads_record:
            rest = bytearray()
            for other in (other for other in specs if other != name):
                rest += bytes(-(extents[-1][1] + len(rest)) % _ALIGNMENT)
                rest += _raw(arrays[other], specs[other]).data
            chunk += _sealed(bytes(rest), _RESIDUE)
        pieces += chunk
        end += sum(map(len, chunk))
    return pieces + _sealed(np.array(extents, "<u8").tobytes()), [offset for offset, _ in extents]


@lru_cache(maxsize=4096)
def record_layout(
    kind: str, shapes: tuple[tuple[str, Shape], ...], length: int | None
) -> tuple[list[tuple[str, Shape, np.dtype, int]], int]:
    """Each array's name, shape, type and start in a record, and the record's size. `shapes` lack a ragged axis."""
    specs, places, end = ARRAYS[kind], [], 0
    for name, shape in sorted(shapes, key=lambda entry: not specs[entry[0]].leads_record):
        shape, dtype = (length or 0, *shape) if specs[name].ragged else shape, np.dtype(specs[name].dtype)
        end += -end % _ALIGNMENT
        places.append((name, shape, dtype, end))
        end += prod(shape) * dtype.itemsize + _CRC_BYTES * specs[name].leads_record
    return places, end + _CRC_BYTES

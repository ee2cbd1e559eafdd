"""Reads DETR's cached queries, a window at a time.

Shapes: F key frames, N queries, D channels.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa

from tats.errors import TatsError
from tats.runtime.durable import Location
from tats.store import layout
from tats.store.arrays import Arrays
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.reader import unknown_clip
from tats.store.rows import FeatureRows, read_catalog


@dataclass(frozen=True, eq=False)
class Queries:
    id: str
    size: tuple[int, int]
    """(width, height) of the upright frame."""
    frame_indices: np.ndarray = field(repr=False)
    """int [F], counted in the video's decoded frames from 0."""
    seconds: np.ndarray = field(repr=False)
    codes: np.ndarray = field(repr=False)
    """int8 [F, N, D], the queries as stored."""
    scale: np.ndarray = field(repr=False)
    boxes: np.ndarray = field(repr=False)
    """float32 [F, N, 4], COCO's boxes as centre and size, in fractions of the width and height."""
    person: np.ndarray = field(repr=False)
    """float32 [F, N], COCO's probability of a person, or of the set's `actor`."""
    following: np.ndarray = field(repr=False)
    """int [F, N], the query of the next key frame that each is matched with. The last row is the identity."""

    @cached_property
    def vectors(self) -> np.ndarray:
        """float32 [F, N, D]."""
        return np.asarray(self.codes * self.scale[..., None])


def window_state(catalog: pa.Table, rows: pa.Table) -> tuple[dict[str, list[str]], dict[str, str]]:
    """The windows, in order, of each clip that has them all; and the first error of each that failed."""
    parts = defaultdict(list)
    listed = catalog.select(["id", "window_of", "start"]).to_pylist()
    for entry, row in zip(listed, rows.select(["error", "footage"]).to_pylist(), strict=True):
        parts[entry["window_of"] or entry["id"]].append(entry | row)
    complete, failed = {}, {}
    for clip_id, entries in sorted(parts.items()):
        windows = sorted((e for e in entries if e["window_of"]), key=lambda entry: entry["start"] or 0) or entries
        contents = {entry["footage"] for entry in windows}
        if errors := [entry["error"] for entry in windows if entry["error"]]:
            failed[clip_id] = errors[0]
        elif len(contents) == 1 and None not in contents:
            complete[clip_id] = [entry["id"] for entry in windows]
    return complete, failed


class QueryStore:
    def __init__(self, files: Files, features: FeatureSet) -> None:
        self.files, self.features = files, features
        self.listed = read_catalog(files, windows=True)
        self._rows = FeatureRows(files, features, self.listed)
        self._position = {clip_id: position for position, clip_id in enumerate(self.listed["id"].to_pylist())}
        self.windows, self.failed = window_state(self.listed, self._rows.table)
        """The ids to read for each complete clip; a short clip is its own only window."""

    @property
    def ids(self) -> list[str]:
        return list(self.windows)

    def fact(self, window_id: str, column: str) -> Any:
        return self._rows.fact(self._position[window_id], column)

    def __getitem__(self, window_id: str) -> Queries:
        if window_id not in self._position or self.fact(window_id, "segment") is None:
            known = [name for names in self.windows.values() for name in names]
            raise unknown_clip(self.files.location, window_id, known, self.failed)
        position = self._position[window_id]
        return Queries(window_id, self._rows.size(position), **self._rows.read(position))

    @cached_property
    def _encoder_rows(self) -> FeatureRows:
        return FeatureRows(self.files, replace(self.features, kind="encoder"), self.listed)

    def require_encoder(self, window_id: str) -> None:
        content = self._encoder_rows.table["footage"][self._position[window_id]].as_py()
        if content != self.fact(window_id, "footage"):
            raise TatsError(
                f"{self.files.location} lacks the encoder's output for {window_id}. "
                "Run `tats stad extract` again with --keep-encoder."
            )

    def encoded(self, window_id: str) -> np.ndarray:
        """The encoder's output, float32 [F, rows, cols, D], where it was kept."""
        self.require_encoder(window_id)
        return encoder_output(self._encoder_rows.read(self._position[window_id]))


def encoder_output(arrays: Arrays) -> np.ndarray:
    return np.asarray(arrays["codes"] * arrays["scale"][:, None]).reshape(*arrays["grid"], -1)


def open_queries(path: Location | None = None, features: str | Sequence[str] = ()) -> QueryStore:
    """Where the store holds several sets of queries, `features` picks by name or setting, as in ["every=2"]."""
    files = layout.locate(path)
    return QueryStore(files, layout.choose_queries(files, [features] if isinstance(features, str) else features))

"""The catalog, and one feature set's index lined up with it."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import DamagedStore, some
from tats.runtime.names import name_key, usual_spellings
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.segment import SegmentReader


def read_catalog(files: Files, *, windows: bool = False) -> pa.Table:
    """The listed clips; with `windows`, also those that detection cut from them."""
    catalog = index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA)
    catalog = _spelt_alike(catalog.filter(pc.invert(catalog["retired"])))
    if catalog["window_of"].null_count == len(catalog):
        return catalog
    whole = catalog["window_of"].is_null()
    return catalog.filter(
        pc.or_(whole, pc.is_in(catalog["window_of"], catalog["id"].combine_chunks())) if windows else whole
    )


def _spelt_alike(catalog: pa.Table) -> pa.Table:
    """Clips may have come from several sources, each with its own spelling of a class."""
    distinct = catalog["label"].unique().drop_null().to_pylist()
    if len({name_key(label) for label in distinct}) == len(distinct):
        return catalog
    usual = usual_spellings(labels := catalog["label"].to_pylist())
    return catalog.set_column(
        catalog.column_names.index("label"), "label", pa.array(map(usual.get, labels), pa.string())
    )


class FeatureRows:
    """Safe to share between threads."""

    def __init__(self, files: Files, features: FeatureSet, catalog: pa.Table) -> None:
        self._files, self.features = files, features
        rows = index.read_table(files, features.index, index.FEATURE_SCHEMA)
        self.table = index.with_footage(index.aligned(rows, catalog["id"]))
        """A row for each of the catalog's; all null where nothing has been extracted."""
        self._segments: dict[str, SegmentReader] = {}
        self._columns = {name: table[name] for table in (self.table, catalog) for name in table.column_names}

    def fact(self, position: int, column: str) -> Any:
        """From the catalog, or else the index."""
        return self._columns[column][position].as_py()

    def size(self, position: int) -> tuple[int, int]:
        return self.fact(position, "width"), self.fact(position, "height")

    def read(self, position: int, names: Iterable[str] = ()) -> dict[str, np.ndarray]:
        """The arrays `names`, or all."""
        rows, segment, length = self.table, self.fact(position, "segment"), self.fact(position, "length")
        try:
            if segment not in self._segments:
                layout_crc = self.fact(position, "layout_crc32c")
                self._segments[segment] = SegmentReader(self._files, self.features, segment, layout_crc)
            if not names and (offset := self.fact(position, "record_offset")) is not None:
                return self._segments[segment].read_record(offset, length)
            return self._segments[segment].read(self.fact(position, "row"), length, names)
        except DamagedStore as error:
            neighbours = rows["id"].filter(pc.equal(rows["segment"], segment)).to_pylist()
            raise DamagedStore(
                f"Clip {rows['id'][position]} cannot be read: {error}. That file holds {some(neighbours)}. "
                f"Run `tats inspect-store {self._files.location} --repair`, then the extraction again."
            ) from error


class TrackRows:
    """Each clip's tracks from the first of several versions that has them for the video that its tokens are of."""

    def __init__(self, versions: Sequence[FeatureRows], tokens: pa.Table) -> None:
        self._versions = versions
        complete = np.stack([index.pair_state(rows.table, tokens)[0].to_numpy() for rows in versions])
        tried = np.stack([rows.table["id"].is_valid().to_numpy() for rows in versions])
        self._choice = (2 * complete + tried).argmax(axis=0)
        self.table = versions[0].table
        if self._choice.any():
            every = index.joined([rows.table for rows in versions])
            self.table = every.take(self._choice * len(tokens) + np.arange(len(tokens)))

    def read(self, position: int) -> dict[str, np.ndarray]:
        return self._versions[self._choice[position]].read(position)

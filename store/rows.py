"""The catalog, and one feature set's index lined up with it."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import DamagedStore, some
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.segment import SegmentReader


def read_catalog(files: Files, *, windows: bool = False) -> pa.Table:
    """The listed clips; with `windows`, also those that detection cut from them."""
    catalog = index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA)
    catalog = catalog.filter(pc.invert(catalog["retired"]))
    if catalog["window_of"].null_count == len(catalog):
        return catalog
    whole = catalog["window_of"].is_null()
    return catalog.filter(
        pc.or_(whole, pc.is_in(catalog["window_of"], catalog["id"].combine_chunks())) if windows else whole
    )


class FeatureRows:
    """Safe to share between threads."""

    def __init__(self, files: Files, features: FeatureSet, catalog: pa.Table) -> None:
        self._files, self._catalog, self.features = files, catalog, features
        self.table = index.aligned(index.read_table(files, features.index, index.FEATURE_SCHEMA), catalog["id"])
        """A row for each of the catalog's; all null where nothing has been extracted."""
        self._segments: dict[str, SegmentReader] = {}

    def fact(self, position: int, column: str) -> Any:
        """From the catalog, or else the index."""
        return (self._catalog if column in self._catalog.column_names else self.table)[column][position].as_py()

    def size(self, position: int) -> tuple[int, int]:
        return self.table["width"][position].as_py(), self.table["height"][position].as_py()

    def read(self, position: int, names: Iterable[str] = ()) -> dict[str, np.ndarray]:
        rows = self.table
        segment = rows["segment"][position].as_py()
        try:
            if segment not in self._segments:
                layout_crc = rows["layout_crc32c"][position].as_py()
                self._segments[segment] = SegmentReader(self._files, self.features, segment, layout_crc)
            return self._segments[segment].read(rows["row"][position].as_py(), rows["length"][position].as_py(), names)
        except DamagedStore as error:
            neighbours = rows["id"].filter(pc.equal(rows["segment"], segment)).to_pylist()
            raise DamagedStore(
                f"Clip {rows['id'][position]} cannot be read: {error}. That file holds {some(neighbours)}. "
                f"Run `tats inspect-store {self._files.location} --repair`, then the extraction again."
            ) from error

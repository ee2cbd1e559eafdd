"""Opens a store for reading."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import DamagedStore, TatsError, some, suggestion
from tats.store import index, layout
from tats.store.arrays import PATH_UNITS
from tats.store.clip import Clip
from tats.store.files import Files
from tats.store.layout import FeatureSet, Location
from tats.store.segment import SegmentReader


class UnknownClip(TatsError, KeyError):
    __str__ = TatsError.__str__


def read_catalog(files: Files) -> pa.Table:
    catalog = index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA)
    return catalog.filter(pc.invert(catalog["retired"]))


class Store:
    """The complete clips of one tracks set and one tokens set, in id order. Safe to share between threads."""

    def __init__(self, files: Files, tracks: FeatureSet, tokens: FeatureSet) -> None:
        self.files, self.tracks, self.tokens = files, tracks, tokens
        catalog = read_catalog(files)
        track_rows, token_rows = (
            index.aligned(index.read_table(files, features.index, index.FEATURE_SCHEMA), catalog["id"])
            for features in (tracks, tokens)
        )
        complete, errors = index.pair_state(track_rows, token_rows)
        failures = pa.table({"id": catalog["id"], "error": errors}).drop_null().sort_by("id")
        self.failed: dict[str, str] = {row["id"]: row["error"] for row in failures.to_pylist()}
        """The reason for each clip whose last extraction failed."""
        positions = np.flatnonzero(complete.to_numpy())
        positions = positions[pc.sort_indices(catalog["id"].take(positions)).to_numpy()]
        self.pending = len(catalog) - len(positions) - len(self.failed)
        """How many listed clips have not been extracted yet."""
        self.listed = catalog
        """The catalog of all clips, complete or not."""
        self._catalog_rows = positions
        self._rows = {"tracks": track_rows, "tokens": token_rows}
        self._segments: dict[str, SegmentReader] = {}

    @property
    def location(self) -> str:
        return self.files.location

    @cached_property
    def ids(self) -> list[str]:
        return self.column("id")

    @cached_property
    def labels(self) -> list[str | None]:
        return self.column("label")

    def column(self, name: str) -> list:
        """A column of the catalog, or else of the tokens' index, in the order of `ids`."""
        table = self.listed if name in self.listed.column_names else self._rows["tokens"]
        return list(table[name].take(self._catalog_rows).to_pylist())

    @cached_property
    def _position(self) -> dict[str, int]:
        return dict(zip(self.ids, self._catalog_rows.tolist(), strict=True))

    def __len__(self) -> int:
        return len(self._catalog_rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __contains__(self, clip_id: object) -> bool:
        return clip_id in self._position

    def __repr__(self) -> str:
        return f"Store({self.location!r}, {len(self)} clips)"

    def __reduce__(self) -> tuple:
        return open_store, (self.files.address, (self.tracks.name, self.tokens.name))

    def __getitem__(self, clip_id: str) -> Clip:
        if clip_id in self.failed:
            raise UnknownClip(f"Clip {clip_id!r} failed to extract: {self.failed[clip_id]}")
        if clip_id not in self._position:
            hint = suggestion(str(clip_id), self.ids[:20_000]) or f" Its ids look like {some(self.ids[:2])}."
            raise UnknownClip(f"{self.location} has no clip {clip_id!r}.{hint}")
        position = self._position[clip_id]
        tracks, tokens = self._read(self.tracks, position), self._read(self.tokens, position)
        width, height = (self._rows["tokens"][side][position].as_py() for side in ("width", "height"))
        pixels_per_unit = np.array([width, height], np.float32) / PATH_UNITS
        return Clip(
            id=clip_id,
            label=self.listed["label"][position].as_py(),
            size=(width, height),
            frame_indices=tokens["frame_indices"].copy(),
            seconds=tokens["seconds"].copy(),
            tracks=tracks["xy"].swapaxes(0, 1).copy(),
            visible=tracks["visible"].T.copy(),
            birth=tracks["birth"].astype(np.int64),
            paths=tracks["path"].swapaxes(0, 1) * pixels_per_unit,
            path_visible=tracks["path_visible"].T.copy(),
            path_seconds=tracks["path_seconds"].copy(),
            flow=tracks["flow"].astype(np.float32),
            codes=tokens["codes"],
            scale=tokens["scale"],
            cls=tokens["cls"].astype(np.float32),
        )

    def _read(self, features: FeatureSet, position: int) -> dict[str, np.ndarray]:
        rows = self._rows[features.kind]
        segment = rows["segment"][position].as_py()
        try:
            if segment not in self._segments:
                layout_crc = rows["layout_crc32c"][position].as_py()
                self._segments[segment] = SegmentReader(self.files, features, segment, layout_crc)
            return self._segments[segment].read(rows["row"][position].as_py(), rows["length"][position].as_py())
        except DamagedStore as error:
            neighbours = rows["id"].filter(pc.equal(rows["segment"], segment)).to_pylist()
            raise DamagedStore(
                f"Clip {rows['id'][position]} cannot be read: {error}. That file holds {some(neighbours)}. "
                f"Run `tats inspect-store {self.location} --repair`, then the extraction again."
            ) from error


def open_store(path: Location | None = None, features: str | Sequence[str] = ()) -> Store:
    """Opens the store at `path`, or the only one under stores/.

    Where it holds several feature sets, `features` picks by name or setting, as in ["grid=9"].
    """
    files = layout.locate(path)
    return Store(files, *layout.choose_pair(files, [features] if isinstance(features, str) else features))

"""Opens a store for reading."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import TatsError, some, suggestion
from tats.runtime.durable import Location
from tats.runtime.names import Names
from tats.store import index, layout
from tats.store.clip import Clip, assemble_clip
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.rows import FeatureRows, TrackRows, read_catalog
from tats.store.statistics import STATISTICS, track_statistics


class UnknownClip(TatsError, KeyError):
    __str__ = TatsError.__str__


def unknown_clip(location: str, clip_id: str, ids: Sequence[str], failed: Mapping[str, str]) -> UnknownClip:
    if clip_id in failed:
        return UnknownClip(f"Clip {clip_id!r} failed to extract: {failed[clip_id]}")
    hint = suggestion(str(clip_id), ids[:20_000]) or f" Its ids look like {some(ids[:2])}."
    return UnknownClip(f"{location} has no clip {clip_id!r}.{hint}")


class Store:
    """The complete clips of one tracks set and one tokens set, in id order. Safe to share between threads."""

    def __init__(
        self, files: Files, tracks: FeatureSet, tokens: FeatureSet, windows: bool = False, wishes: Sequence[str] = ()
    ) -> None:
        """With `windows`, those that detection cut from long clips count as clips too. `wishes` choose `encoders`."""
        self.files, self.tracks, self.tokens, self._windows, self._wishes = files, tracks, tokens, windows, wishes
        catalog = read_catalog(files, windows=windows)
        sets, self._token_rows = layout.feature_sets(files), FeatureRows(files, tokens, catalog)
        versions = [FeatureRows(files, version, catalog) for version in layout.versions_of(tracks, sets)]
        self._track_rows = TrackRows(versions, self._token_rows.table)
        self.pooled = layout.matching_pooled(sets, tokens)
        """The sets of pooled vectors that go with the tokens."""
        complete, errors = index.pair_state(self._track_rows.table, self._token_rows.table)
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
        table = self.listed if name in self.listed.column_names else self._token_rows.table
        return list(table[name].take(self._catalog_rows).to_pylist())

    def fact(self, clip_id: str, column: str) -> Any:
        return self._token_rows.fact(self._position(clip_id), column)

    def mean_cls(self, clip_id: str) -> np.ndarray:
        """float32 [D], without reading the patch tokens."""
        return np.asarray(self._token_rows.read(self._position(clip_id), ["cls"])["cls"].mean(axis=0, dtype=np.float32))

    def track_statistics(self, numbers: Sequence[int] | None = None) -> dict[str, list[float]]:
        """STATISTICS for these places in `ids`, or all. Worked out from the tracks where the index lacks them."""
        positions = self._catalog_rows if numbers is None else self._catalog_rows[list(numbers)]
        rows = self._track_rows.table.select(STATISTICS).take(positions).to_pydict()
        for place, position in enumerate(positions.tolist()):
            if rows[STATISTICS[0]][place] is None:
                for name, value in track_statistics(self._track_rows.read(position)).items():
                    rows[name][place] = value
        return dict(rows)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return dict(zip(self.ids, self._catalog_rows.tolist(), strict=True))

    @cached_property
    def _names(self) -> Names:
        return Names(self.ids)

    def _position(self, clip_id: str) -> int:
        if (found := self._names.find(str(clip_id))) is None or clip_id in self.failed:
            raise unknown_clip(self.location, clip_id, self.ids, self.failed)
        return self._positions[found]

    @cached_property
    def _pooled_rows(self) -> list[tuple[FeatureRows, np.ndarray]]:
        """Each set, and for which of the catalog's rows it is of the same video as the tokens."""
        sets = (FeatureRows(self.files, features, self.listed) for features in self.pooled)
        return [(rows, index.pair_state(rows.table, self._token_rows.table)[0].to_numpy()) for rows in sets]

    @cached_property
    def encoders(self) -> list[FeatureSet]:
        """The pooled sets that models use: those that were extracted with the tokens, and that every clip has."""
        chosen = layout.choose_pooled(self.files, self.pooled, self.tokens, self._wishes)
        return [
            rows.features
            for rows, held in self._pooled_rows
            if rows.features in chosen and held[self._catalog_rows].all()
        ]

    def __len__(self) -> int:
        return len(self._catalog_rows)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    def __contains__(self, clip_id: object) -> bool:
        return isinstance(clip_id, str) and self._names.find(clip_id) is not None and clip_id not in self.failed

    def __repr__(self) -> str:
        return f"Store({self.location!r}, {len(self)} clips)"

    def __reduce__(self) -> tuple:
        return _reopened, (self.files.address, self.tracks, self.tokens, self._windows, self._wishes)

    def __getitem__(self, clip_id: str) -> Clip:
        position = self._position(clip_id)
        tracks, tokens = self._track_rows.read(position), self._token_rows.read(position)
        pooled = [(rows.features, rows.read(position)) for rows, held in self._pooled_rows if held[position]]
        label, size = self._token_rows.fact(position, "label"), self._token_rows.size(position)
        return assemble_clip(self._token_rows.fact(position, "id"), label, size, tracks, tokens, self.tokens, pooled)


def _reopened(address: str, tracks: FeatureSet, tokens: FeatureSet, windows: bool, wishes: Sequence[str]) -> Store:
    return Store(Files(address), tracks, tokens, windows, wishes)


def open_store(path: Location | None = None, features: str | Sequence[str] = ()) -> Store:
    """Opens the store at `path`, or the only one under stores/.

    Where it holds several feature sets, `features` picks by name or setting, as in ["grid=9"].
    """
    files, wishes = layout.locate(path), [features] if isinstance(features, str) else features
    return Store(files, *layout.choose_pair(files, wishes), wishes=wishes)

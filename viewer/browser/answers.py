"""Answers the front end's questions about a store, as plain data. A page embeds the answers; a server sends them.

Clips are named by their place in the listing, so no request ever holds a path.
"""

from __future__ import annotations

import base64
import threading
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.pictures.files import jpeg_address
from tats.pictures.footage import clip_frames, existing_root, path_frames, token_colours, token_pictures
from tats.runtime.durable import Location
from tats.store import Clip, QueryStore, Store, open_store
from tats.store.arrays import PATH_UNITS
from tats.viewer.browser.doubts import DOUBTS, find_doubts
from tats.viewer.browser.people import first_queries, people_in

if TYPE_CHECKING:
    from tats.viewer.browser.insight import Insight

_FRAME_PIXELS, _THUMBNAIL_PIXELS = 640, 200
_MOST_DECODED_FOR_THUMBNAIL = 300
_RETRY = "Mend or replace the file, then run the same extraction again. It redoes only what failed."
PARTS = ("clip", "frames", "thumbnail", "model", "similar")


def _packed(array: np.ndarray, dtype: str) -> str:
    return base64.b64encode(np.ascontiguousarray(array, dtype).tobytes()).decode()


class Browser:
    def __init__(
        self,
        store: Location | None,
        features: Sequence[str] = (),
        run: Location | None = None,
        root: Location | None = None,
    ) -> None:
        self._features, self._run, self.root = features, Path(run) if run else None, existing_root(root)
        self.store: Store = self._opened(store)
        self.clip = lru_cache(maxsize=16)(self.store.__getitem__)
        self._insight: Insight | None = None
        self._loading = threading.Lock()

    def _opened(self, store: Location | None) -> Store:
        if self._run is None:
            return open_store(store, self._features)
        from tats.train.run import open_store_for, read_settings

        return open_store_for(store, self._run, read_settings(self._run), self._features)

    def insight(self) -> Insight:
        """Loaded on first use: it needs torch, and the listing and the tracks should not wait for that."""
        with self._loading:
            from tats.viewer.browser.insight import Insight

            self._insight = self._insight or Insight(self.store, self._run)
            return self._insight

    @cached_property
    def _queries(self) -> QueryStore | None:
        return first_queries(self.store, self._features)

    def people(self, clip: Clip) -> list[list[list[float]]] | None:
        return people_in(clip, self.store, self._queries)

    def listing(self, numbers: Sequence[int] | None = None, failed: Mapping[str, str] | None = None) -> dict[str, Any]:
        """Of these complete clips and these failed ones with their reasons, or all."""
        store = self.store
        errors = store.failed if failed is None else failed
        columns: dict[str, list[Any]] = {"ids": store.ids, "labels": store.labels, "splits": store.column("split")}
        chosen = {name: values if numbers is None else [values[n] for n in numbers] for name, values in columns.items()}
        rows = store.listed.select(["id", "label", "split"]).to_pylist() if errors else []
        return {
            "store": Path(store.location).name,
            "total": len(store),
            "pending": store.pending,
            "model": self._run.name if self._run else "the training-free model",
            **chosen,
            "failed": [
                row | {"error": errors[row["id"]], "remedy": _RETRY if row["id"] in store.failed else ""}
                for row in rows
                if row["id"] in errors
            ],
            "doubts": {kind: vars(doubt) for kind, doubt in DOUBTS.items()},
        }

    @cached_property
    def doubts(self) -> dict[str, dict[int, str]]:
        return find_doubts(self.store, range(len(self.store)))

    def part(self, name: str, number: int, among: Sequence[int] | None = None) -> Any:
        """`name` is one of PARTS. Similar clips are looked for `among` these, or all."""
        clip = self.clip(self.store.ids[number])
        if name == "frames":
            longest = min(max(clip.size), _FRAME_PIXELS)
            frames = clip_frames(self.store, clip, range(len(clip.paths)), longest, self.root)
            return [jpeg_address(rgb) for rgb in frames] if frames else None
        if name == "thumbnail":
            # Nothing seeks, so a window deep in a long video would hold up the list.
            near = clip.frame_indices[0] < _MOST_DECODED_FOR_THUMBNAIL
            frames = clip_frames(self.store, clip, [0], _THUMBNAIL_PIXELS, self.root) if near else None
            return jpeg_address((frames or token_pictures(clip, [0], _THUMBNAIL_PIXELS))[0])
        if name == "model":
            return {
                "weights": self.insight().weights(clip).astype(float).round(4).tolist(),
                "boxes": self.people(clip),
            }
        if name == "similar":
            return self.insight().similar(clip, among)
        return {
            "size": clip.size,
            "grid": clip.scale.shape,
            "region": clip.region,
            "frames": path_frames(clip),
            "seconds": clip.path_seconds.round(3).tolist(),
            "birth": clip.birth.tolist(),
            "units": PATH_UNITS,
            "paths": _packed((clip.paths / clip.size * PATH_UNITS).round(), "<i2"),
            "visible": _packed(clip.path_visible, "u1"),
            "colours": _packed(token_colours(clip), "u1"),
        }

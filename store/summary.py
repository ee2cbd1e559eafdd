"""What a store or one of its clips holds, as plain data."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tats.runtime.durable import Location
from tats.store import index, layout
from tats.store.clip import Clip
from tats.store.queries import window_state
from tats.store.rows import FeatureRows, TrackRows, read_catalog


def summarise_store(path: Location | None = None, features: Sequence[str] = ()) -> dict[str, Any]:
    """Counts a clip as complete when a set of queries, or a pair of tracks and tokens, that matches holds it."""
    files = layout.locate(path)
    sets = layout.feature_sets(files)
    pairs, query_sets = layout.matching_pairs(sets, features), layout.matching_queries(sets, features)
    if features and not pairs and not query_sets:
        layout.choose_pair(files, features)  # Raises, listing what there is.
    listed = read_catalog(files, windows=True)
    whole = listed["window_of"].is_null()
    catalog = listed.filter(whole)
    opened = {feature_set.name: FeatureRows(files, feature_set, listed) for feature_set in sets}
    rows = {name: one.table for name, one in opened.items()}
    by_window = {one.name: window_state(listed, rows[one.name]) for one in sets if one.kind in ("queries", "encoder")}
    described = [
        {
            "name": name,
            **feature_set.record(),
            "clips": len(by_window[name][0]) if name in by_window else pc.count(table["segment"].filter(whole)).as_py(),
            "bytes": pc.sum(table["bytes"]).as_py() or 0,
            "made_with": sorted(pc.unique(table["made_with"]).drop_null().to_pylist()),
        }
        for feature_set, (name, table) in zip(sets, rows.items(), strict=True)
    ]
    states = []
    for tracks, tokens in pairs:
        tracked = TrackRows([opened[one.name] for one in layout.versions_of(tracks, sets)], rows[tokens.name])
        states.append([column.filter(whole) for column in index.pair_state(tracked.table, rows[tokens.name])])
    for windows, failures in (by_window[queries.name] for queries in query_sets):
        ids = catalog["id"].to_pylist()
        states.append(
            [pa.array([one in windows for one in ids], pa.bool_()), pa.array(map(failures.get, ids), pa.string())]
        )
    complete, errors = pa.repeat(False, len(catalog)), pa.nulls(len(catalog), pa.string())
    for held, problems in states:
        complete, errors = pc.or_(complete, held), pc.coalesce(errors, problems)
    failed = pa.table({"id": catalog["id"], "error": errors}).drop_null().sort_by("id")
    clips = catalog.filter(complete)
    losses = {
        row["id"]: row["loss"] for one in rows.values() for row in one.select(["id", "loss"]).drop_null().to_pylist()
    }
    return {
        "store": files.location,
        "format_version": layout.FORMAT_VERSION,
        "videos": len(clips),
        "pending": len(catalog.filter(pc.and_(pc.invert(complete), errors.is_null()))),
        "bytes": sum(entry["bytes"] for entry in described),
        "classes": _counts(clips["label"]),
        "splits": _counts(clips["split"]),
        "feature_sets": described,
        "failed": failed.to_pylist(),
        "damaged": [{"id": clip_id, "loss": loss} for clip_id, loss in sorted(losses.items())],
    }


def _counts(column: pa.ChunkedArray) -> dict[str, int]:
    counted = pc.value_counts(column.drop_null()).to_pylist()
    return dict(sorted((entry["values"], entry["counts"]) for entry in counted))


def summarise_clip(clip: Clip) -> dict[str, Any]:
    return {
        "id": clip.id,
        "label": clip.label,
        "size": list(clip.size),
        "frame_indices": clip.frame_indices.tolist(),
        "seconds": clip.seconds.round(3).tolist(),
        "tokens_shape": list(clip.codes.shape),
        "points": len(clip.birth),
        "birth": clip.birth.tolist(),
        "tracks": clip.tracks.astype(float).round(2).tolist(),
        "visible": clip.visible.tolist(),
    }

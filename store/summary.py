"""What a store or one of its clips holds, as plain data."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tats.store import index, layout
from tats.store.clip import Clip
from tats.store.layout import Location
from tats.store.reader import read_catalog


def summarise_store(path: Location | None = None, features: Sequence[str] = ()) -> dict[str, Any]:
    """Counts a clip as complete when some pair of tracks and tokens that matches `features` holds it."""
    files = layout.locate(path)
    sets = layout.feature_sets(files)
    pairs = layout.matching_pairs(sets, features)
    if features and not pairs:
        layout.choose_pair(files, features)  # Raises, listing what there is.
    catalog = read_catalog(files)
    rows, described = {}, []
    for feature_set in sets:
        table = index.aligned(index.read_table(files, feature_set.index, index.FEATURE_SCHEMA), catalog["id"])
        rows[feature_set.name] = table
        described.append(
            {
                "name": feature_set.name,
                **feature_set.record(),
                "clips": pc.count(table["segment"]).as_py(),
                "bytes": pc.sum(table["bytes"]).as_py() or 0,
                "made_with": sorted(pc.unique(table["made_with"]).drop_null().to_pylist()),
            }
        )
    complete, errors = pa.repeat(False, len(catalog)), pa.nulls(len(catalog), pa.string())
    for tracks, tokens in pairs:
        pair_complete, pair_errors = index.pair_state(rows[tracks.name], rows[tokens.name])
        complete, errors = pc.or_(complete, pair_complete), pc.coalesce(errors, pair_errors)
    failed = pa.table({"id": catalog["id"], "error": errors}).drop_null().sort_by("id")
    clips = catalog.filter(complete)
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

"""Keeps a store's catalog in step with a source."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import TatsError
from tats.extract.freshness import Freshness, Row
from tats.sources.clips import ClipSource, Source, printable
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet


def changed_entries(catalog: Mapping[str, Row], clips: Sequence[ClipSource], source: Source) -> list[Row]:
    rows: list[Row] = []
    for clip in clips:
        entry, listed = _entry(clip, source), catalog.get(clip.id)
        if listed is None or not entry.items() <= listed.items():
            rows.append(entry | {"generation": listed["generation"] + 1 if listed else 1})
    return rows


def _entry(clip: ClipSource, source: Source) -> dict[str, Any]:
    return {
        "id": clip.id,
        "source": source.name,
        "benchmark": source.benchmark,
        "path": printable(clip.path),
        "start": clip.start_seconds,
        "end": clip.end_seconds,
        "label": clip.label,
        "split": clip.split,
        "group": clip.group,
        "retired": False,
        "window_of": clip.window_of,
    }


def retired_entry(row: Row) -> Row:
    return {**row, "retired": True, "generation": row["generation"] + 1}


def refuse_other_videos(files: Files, catalog: Mapping[str, Row], entries: Sequence[Row], freshness: Freshness) -> None:
    """An id that now names a video in another place must name the same bytes, or the first one's features are lost."""
    moves = []
    for entry in entries:
        if (listed := catalog.get(entry["id"])) is None or listed["retired"]:
            continue
        if listed["benchmark"] != entry["benchmark"]:
            raise TatsError(
                f"{files.location} holds {entry['id']} as part of {listed['benchmark'] or listed['source']}, whose "
                f"labels and splits this would replace. Extract {entry['source']} into another store."
            )
        # A benchmark's ids name the same footage in every copy of it.
        if listed["path"] != entry["path"] and not entry["benchmark"]:
            moves.append((entry["id"], listed["path"], entry["path"]))
    if not moves:
        return
    stored = {
        clip_id: sha256
        for features in layout.sound_feature_sets(files)
        for clip_id, sha256 in _contents(files, features)
    }
    found = freshness.hashes({new for _, _, new in moves} | {old for clip_id, old, _ in moves if clip_id not in stored})
    for clip_id, old, new in moves:
        if (before := stored.get(clip_id) or found[old]) and found[new] not in (None, before):
            raise TatsError(
                f"{files.location} already holds {clip_id} from {old}, and {new} is another video. Extract into "
                "another store or from a folder above both, or add --overwrite to replace its features."
            )


def _contents(files: Files, features: FeatureSet) -> list[tuple[str, str]]:
    rows = index.read_table(files, features.index, index.FEATURE_SCHEMA).select(["id", "source_sha256"]).drop_null()
    return list(zip(*rows.to_pydict().values(), strict=True))


def retire_unlisted(files: Files, features: FeatureSet, source: Source, *, prune: bool) -> tuple[int, int]:
    """Handles the store's clips that this source does not list. Returns how many were (retired, kept).

    One that was renamed or moved to another class is retired, or it would count twice, once under a wrong
    label. So is one that was taken off its list, or has no features. The others may just have been deleted to
    save space, and stay unless `prune`. Retiring keeps the features: a clip listed again returns at no cost.
    """
    catalog = index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA, merge=True)
    ids = pa.array([clip.id for clip in source.clips])
    wholes = catalog.filter(catalog["window_of"].is_null())  # Windows come and go with their clip.
    unlisted = wholes.filter(pc.invert(pc.or_(wholes["retired"], pc.is_in(wholes["id"], ids)))).to_pylist()
    if not unlisted:
        return 0, 0
    live = catalog.filter(pc.invert(catalog["retired"])).select(["id", "window_of"]).to_pylist()
    whole_id = {row["id"]: row["window_of"] or row["id"] for row in live}
    content = {whole_id.get(clip_id): sha256 for clip_id, sha256 in _contents(files, features)}
    listed_content = {content.get(clip.id) for clip in source.clips} - {None}
    extracted = set(map(whole_id.get, ids_with_features(files, layout.sound_feature_sets(files))))
    retired, kept = [], 0
    for row in unlisted:
        ours, exists = row["source"] == source.name, os.path.exists(row["path"])
        moved = not exists and content.get(row["id"]) in listed_content
        if prune or moved or (ours and (exists or row["id"] not in extracted)):
            retired.append(retired_entry(row))
        else:
            kept += ours
    index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, retired)
    return len(retired), kept


def ids_with_features(files: Files, feature_sets: Sequence[FeatureSet]) -> set[str]:
    return {clip_id for features in feature_sets for clip_id, _ in _contents(files, features)}

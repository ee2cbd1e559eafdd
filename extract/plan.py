"""Compares a source with a store: what to extract, and what to change in the catalog."""

import os
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import TatsError, VideoError
from tats.extract import fingerprint
from tats.extract.imported import tracks_file
from tats.extract.reading import Wanted
from tats.sources.clips import ClipSource, Source, printable
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet

Row = Mapping[str, Any]
_COMPARED = ("id", "generation", "error", "source_bytes", "source_mtime_ns", "source_sha256", "tracks_sha256")


@dataclass(frozen=True)
class Plan:
    videos: list[list[Wanted]]
    cached: int
    catalog_rows: list[Row]


def share_of(source: Source, part: tuple[int, int]) -> list[ClipSource]:
    """By a hash of the video's id, so that no clip changes share when the list is reordered or extended."""
    number, count = part
    return [clip for clip in source.clips if zlib.crc32(clip.id.partition("#t=")[0].encode()) % count == number % count]


def make_plan(
    files: Files,
    feature_sets: Sequence[FeatureSet],
    source: Source,
    clips: Sequence[ClipSource],
    tracks_folder: str | None = None,
) -> Plan:
    catalog = index.rows_by_id(index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA))
    stored = {
        features.kind: index.rows_by_id(index.read_table(files, features.index, index.FEATURE_SCHEMA).select(_COMPARED))
        for features in feature_sets
    }
    size_and_time = lru_cache(maxsize=1024)(fingerprint.size_and_time)
    content_sha256 = lru_cache(maxsize=1024)(fingerprint.content_sha256)

    def is_current(kind: str, row: Row | None, path: str) -> bool:
        if row is None or row["error"] is not None:
            return False
        try:
            if kind == "tracks" and row["tracks_sha256"] and tracks_folder:
                imported = tracks_file(tracks_folder, row["id"])
                if imported.exists() and content_sha256(str(imported)) != row["tracks_sha256"]:
                    return False
            size_bytes, mtime_ns = size_and_time(path)
            # A copy has a new time but the same bytes, and is not extracted again.
            return size_bytes == row["source_bytes"] and (
                mtime_ns == row["source_mtime_ns"] or content_sha256(path) == row["source_sha256"]
            )
        except (VideoError, OSError):
            return True  # The video is gone, but its features are still good.

    videos: dict[str, list[Wanted]] = defaultdict(list)
    catalog_rows: list[Row] = []
    for clip in clips:
        rows = {kind: table.get(clip.id) for kind, table in stored.items()}
        generations = {
            kind: row["generation"] + 1 if row else 1
            for kind, row in rows.items()
            if not is_current(kind, row, clip.path)
        }
        if generations:
            videos[clip.path].append(Wanted(clip, generations))
        entry, listed = _catalog_entry(clip, source), catalog.get(clip.id)
        if listed is None or not entry.items() <= listed.items():
            if listed and not listed["retired"]:
                _refuse_another_video(files, listed, entry)
            catalog_rows.append(entry | {"generation": listed["generation"] + 1 if listed else 1})
    return Plan(list(videos.values()), len(clips) - sum(len(wanted) for wanted in videos.values()), catalog_rows)


def still_wanted(
    store: str, feature_sets: Sequence[FeatureSet], videos: Sequence[Sequence[Wanted]]
) -> list[list[Wanted]]:
    """Leaves out the features that were committed after the plan was made."""
    ids = pa.array([clip.source.id for clips in videos for clip in clips])
    written: dict[tuple[str, str], int] = {}
    for features in feature_sets:
        rows = index.aligned(index.read_table(Files(store), features.index, index.FEATURE_SCHEMA, merge=True), ids)
        written |= {(features.kind, row["id"]): row["generation"] for row in rows.to_pylist() if row["segment"]}
    remaining: dict[str, list[Wanted]] = defaultdict(list)
    for clip in (clip for clips in videos for clip in clips):
        wanted = clip.generations.items()
        if lacking := {kind: number for kind, number in wanted if written.get((kind, clip.source.id), 0) < number}:
            remaining[clip.source.path].append(Wanted(clip.source, lacking))
    return list(remaining.values())


def _catalog_entry(clip: ClipSource, source: Source) -> dict[str, Any]:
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
    }


def _refuse_another_video(files: Files, listed: Row, entry: Row) -> None:
    if listed["benchmark"] != entry["benchmark"]:
        raise TatsError(
            f"{files.location} holds {entry['id']} as part of {listed['benchmark'] or listed['source']}, whose "
            f"labels and splits this would replace. Extract {entry['source']} into another store."
        )
    paths = listed["path"], entry["path"]
    if listed["source"] == entry["source"] or paths[0] == paths[1] or not all(map(os.path.exists, paths)):
        return
    if fingerprint.content_sha256(paths[0]) != fingerprint.content_sha256(paths[1]):
        raise TatsError(
            f"{files.location} already holds {entry['id']} from {paths[0]}, and {paths[1]} is another video. "
            "Extract into another store, or from a folder above both."
        )


def retire_unlisted(files: Files, features: FeatureSet, source: Source, *, prune: bool) -> tuple[int, int]:
    """Handles the store's clips that this source does not list. Returns how many were (retired, kept).

    One that was renamed or moved to another class is retired, or it would count twice, once under a wrong
    label. So is one that was taken off its list, or has no features. The others may just have been deleted to
    save space, and stay unless `prune`. Retiring keeps the features: a clip listed again returns at no cost.
    """
    catalog = index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA, merge=True)
    ids = pa.array([clip.id for clip in source.clips])
    unlisted = catalog.filter(pc.invert(pc.or_(catalog["retired"], pc.is_in(catalog["id"], ids)))).to_pylist()
    if not unlisted:
        return 0, 0
    rows = index.read_table(files, features.index, index.FEATURE_SCHEMA)
    content = dict(zip(rows["id"].to_pylist(), rows["source_sha256"].to_pylist(), strict=True))
    listed_content = {content.get(clip.id) for clip in source.clips} - {None}
    extracted = _ids_with_features(files)
    retired, kept = [], 0
    for row in unlisted:
        ours, exists = row["source"] == source.name, os.path.exists(row["path"])
        moved = not exists and content.get(row["id"]) in listed_content
        if prune or moved or (ours and (exists or row["id"] not in extracted)):
            retired.append(row | {"retired": True, "generation": row["generation"] + 1})
        else:
            kept += ours
    index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, retired)
    return len(retired), kept


def _ids_with_features(files: Files) -> set[str]:
    ids: set[str] = set()
    for features in layout.feature_sets(files):
        rows = index.read_table(files, features.index, index.FEATURE_SCHEMA)
        ids.update(rows["id"].filter(rows["error"].is_null()).to_pylist())
    return ids

"""Compares a source with a store: what to extract, and what to change in the catalog."""

import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from tats.errors import TatsError, VideoError
from tats.extract import fingerprint
from tats.extract.stage import Wanted, by_video
from tats.extract.trackers.imported import tracks_file
from tats.sources.clips import ClipSource, Source, printable
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet

Row = Mapping[str, Any]
_COMPARED = ("id", "generation", "error", "source_bytes", "source_mtime_ns", "source_sha256", "tracks_sha256")


@dataclass(frozen=True)
class Plan:
    videos: list[list[Wanted]]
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
    windows: Mapping[str, Sequence[ClipSource]] | None = None,
    whole_sets: Sequence[FeatureSet] = (),
) -> Plan:
    """A clip that has `windows` gets only `whole_sets` itself; they get every set."""
    catalog = index.rows_by_id(index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA))
    stored = {
        features.name: index.rows_by_id(index.read_table(files, features.index, index.FEATURE_SCHEMA).select(_COMPARED))
        for features in feature_sets
    }
    whole_names = {features.name for features in whole_sets}
    older = {features.name: _ids_with_features(files, _older_versions(files, features)) for features in feature_sets}
    size_and_time = lru_cache(maxsize=1024)(fingerprint.size_and_time)
    content_sha256 = lru_cache(maxsize=1024)(fingerprint.content_sha256)

    def is_current(row: Row | None, clip: ClipSource) -> bool:
        if row is None or row["error"] is not None:
            return False
        try:
            if row["tracks_sha256"] and tracks_folder:
                imported = tracks_file(tracks_folder, clip.whole_id)
                if imported.exists() and content_sha256(str(imported)) != row["tracks_sha256"]:
                    return False
            known = row["source_bytes"], row["source_mtime_ns"], row["source_sha256"]
            return fingerprint.is_unchanged(clip.path, size_and_time(clip.path), *known)
        except (VideoError, OSError):
            return True  # The video is gone, but its features are still good.

    wanted: list[Wanted] = []
    catalog_rows: list[Row] = []
    parts = [window for clip in clips for window in (windows or {}).get(clip.id, ())]
    for clip in (*clips, *parts):
        generations = {}
        for name in (name for name in stored if name in whole_names or clip.id not in (windows or {})):
            row = stored[name].get(clip.id)
            # An older tracker's tracks are replaced, unless the video is gone.
            if not is_current(row, clip) and (clip.id not in older[name] or os.path.exists(clip.path)):
                generations[name] = row["generation"] + 1 if row else 1
        if generations:
            wanted.append(Wanted(clip, generations))
        entry, listed = _catalog_entry(clip, source), catalog.get(clip.id)
        if listed is None or not entry.items() <= listed.items():
            if listed and not listed["retired"]:
                _refuse_another_video(files, listed, entry)
            catalog_rows.append(entry | {"generation": listed["generation"] + 1 if listed else 1})
    if windows is not None:
        # A video that was replaced by one of another length leaves windows that no longer exist.
        cut, current = {clip.id for clip in clips if os.path.exists(clip.path)}, {window.id for window in parts}
        catalog_rows += [
            _retired(row)
            for row in catalog.values()
            if row["window_of"] in cut and not row["retired"] and row["id"] not in current
        ]
    return Plan(by_video(wanted), catalog_rows)


def _retired(row: Row) -> Row:
    return {**row, "retired": True, "generation": row["generation"] + 1}


def still_wanted(
    store: str, feature_sets: Sequence[FeatureSet], videos: Sequence[Sequence[Wanted]]
) -> list[list[Wanted]]:
    """Leaves out the features that were committed after the plan was made."""
    ids = pa.array([clip.source.id for clips in videos for clip in clips])
    written: dict[tuple[str, str], int] = {}
    for features in feature_sets:
        rows = index.aligned(index.read_table(Files(store), features.index, index.FEATURE_SCHEMA, merge=True), ids)
        name = features.name
        written |= {(name, row["id"]): row["generation"] for row in rows.to_pylist() if row["segment"]}
    remaining = []
    for clip in (clip for clips in videos for clip in clips):
        wanted = clip.generations.items()
        if lacking := {name: number for name, number in wanted if written.get((name, clip.source.id), 0) < number}:
            remaining.append(Wanted(clip.source, lacking))
    return by_video(remaining)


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
        "window_of": clip.window_of,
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
    wholes = catalog.filter(catalog["window_of"].is_null())  # Windows come and go with their clip.
    unlisted = wholes.filter(pc.invert(pc.or_(wholes["retired"], pc.is_in(wholes["id"], ids)))).to_pylist()
    if not unlisted:
        return 0, 0
    live = catalog.filter(pc.invert(catalog["retired"])).select(["id", "window_of"]).to_pylist()
    whole_id = {row["id"]: row["window_of"] or row["id"] for row in live}
    rows = index.read_table(files, features.index, index.FEATURE_SCHEMA).select(["id", "source_sha256"]).drop_null()
    content = {whole_id.get(row["id"]): row["source_sha256"] for row in rows.to_pylist()}
    listed_content = {content.get(clip.id) for clip in source.clips} - {None}
    extracted = set(map(whole_id.get, _ids_with_features(files, layout.feature_sets(files))))
    retired, kept = [], 0
    for row in unlisted:
        ours, exists = row["source"] == source.name, os.path.exists(row["path"])
        moved = not exists and content.get(row["id"]) in listed_content
        if prune or moved or (ours and (exists or row["id"] not in extracted)):
            retired.append(_retired(row))
        else:
            kept += ours
    index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, retired)
    return len(retired), kept


def _older_versions(files: Files, features: FeatureSet) -> list[FeatureSet]:
    others = (name for name in layout.feature_set_names(files) if name.startswith("tracks-") and name != features.name)
    held = [layout.read_feature_set(files, name) for name in others] if features.kind == "tracks" else []
    return layout.versions_of(features, held)[1:]


def _ids_with_features(files: Files, feature_sets: Sequence[FeatureSet]) -> set[str]:
    ids: set[str] = set()
    for features in feature_sets:
        rows = index.read_table(files, features.index, index.FEATURE_SCHEMA)
        ids.update(rows["id"].filter(rows["error"].is_null()).to_pylist())
    return ids

"""Compares a source with a store: what to extract, and what to change in its tables."""

import os
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pyarrow as pa

from tats.extract.catalog import changed_entries, ids_with_features, refuse_other_videos, retired_entry
from tats.extract.freshness import COMPARED, Freshness, Row
from tats.extract.stage import ClipJob, by_video
from tats.sources.clips import ClipSource, Source
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet


@dataclass(frozen=True)
class Plan:
    videos: list[list[ClipJob]]
    catalog_rows: list[Row]
    renewed_rows: dict[str, list[Row]]
    """By index: rows of unchanged videos, with their new stamps."""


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
    *,
    overwrite: bool = False,
    progress: bool = False,
) -> Plan:
    """A clip that has `windows` gets only `whole_sets` itself; they get every set."""
    catalog = index.rows_by_id(index.read_table(files, layout.CATALOG, index.CATALOG_SCHEMA))
    tables = {features.name: index.read_table(files, features.index, index.FEATURE_SCHEMA) for features in feature_sets}
    stored = {name: index.rows_by_id(table.select(COMPARED)) for name, table in tables.items()}
    whole_names = {features.name for features in whole_sets}
    older = {features.name: ids_with_features(files, _older_versions(files, features)) for features in feature_sets}
    parts = [window for clip in clips for window in (windows or {}).get(clip.id, ())]
    freshness = Freshness(stored, tracks_folder, progress=progress)
    freshness.judge([*clips, *parts])

    wanted: list[ClipJob] = []
    for clip in (*clips, *parts):
        generations = {}
        for name in (name for name in stored if name in whole_names or clip.id not in (windows or {})):
            # An older tracker's tracks are replaced, unless the video is gone.
            if clip.id not in freshness.current[name] and (clip.id not in older[name] or os.path.exists(clip.path)):
                generations[name] = stored[name].get(clip.id, {}).get("generation", 0) + 1
        if generations:
            wanted.append(ClipJob(clip, generations))
    catalog_rows = changed_entries(catalog, [*clips, *parts], source)
    if not overwrite:
        refuse_other_videos(files, catalog, catalog_rows, freshness)
    if windows is not None:
        # A video that was replaced by one of another length leaves windows that no longer exist.
        cut, current = {clip.id for clip in clips if os.path.exists(clip.path)}, {window.id for window in parts}
        catalog_rows += [
            retired_entry(row)
            for row in catalog.values()
            if row["window_of"] in cut and not row["retired"] and row["id"] not in current
        ]
    renewed = {one.index: _renewed(tables[one.name], freshness.renewals[one.name]) for one in feature_sets}
    return Plan(by_video(wanted), catalog_rows, renewed)


def _renewed(table: pa.Table, renewals: Mapping[str, Row]) -> list[Row]:
    rows = index.aligned(table, pa.array(renewals.keys(), pa.string())).to_pylist()
    return [{**row, **renewals[row["id"]], "generation": row["generation"] + 1} for row in rows]


def still_wanted(
    store: str, feature_sets: Sequence[FeatureSet], videos: Sequence[Sequence[ClipJob]]
) -> list[list[ClipJob]]:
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
            remaining.append(ClipJob(clip.source, lacking))
    return by_video(remaining)


def _older_versions(files: Files, features: FeatureSet) -> list[FeatureSet]:
    return layout.versions_of(features, layout.sound_feature_sets(files))[1:] if features.kind == "tracks" else []

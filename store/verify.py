"""Checks every stored byte against its checksum, and marks what is damaged for extraction to redo."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from tats.errors import DamagedStore
from tats.runtime.durable import Location
from tats.runtime.progress import progress_bar
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet
from tats.store.leftovers import reclaim
from tats.store.segment import SegmentReader


@dataclass(frozen=True)
class Damage:
    problem: str
    ids: tuple[str, ...] = ()


@dataclass
class Verification:
    checked_bytes: int = 0
    damage: list[Damage] = field(default_factory=list)
    reclaimed_bytes: int = 0

    @property
    def ok(self) -> bool:
        return not self.damage


def verify_store(path: Location | None = None, *, repair: bool = False, progress: bool = False) -> Verification:
    """With `repair`, damaged clips are recorded as failed and damaged index parts set aside.

    No features are deleted. The same extraction, run again, then restores what was lost.
    """
    files = layout.locate(path)
    found = Verification()
    catalog = _sound_parts(files, layout.CATALOG, index.CATALOG_SCHEMA, found, repair)
    listed = set(catalog["id"].to_pylist())
    for name in layout.feature_set_names(files):
        try:
            features = layout.read_feature_set(files, name)
        except DamagedStore as error:
            found.damage.append(Damage(str(error)))
            continue
        rows = _sound_parts(files, features.index, index.FEATURE_SCHEMA, found, repair).to_pylist()
        if unlisted := tuple(sorted({row["id"] for row in rows} - listed)):
            found.damage.append(Damage(f"the catalog has lost clips that {name} holds", unlisted))
        by_segment = defaultdict(list)
        for row in rows:
            if row["error"] is None:
                by_segment[row["segment"]].append(row)
        _check_segments(files, features, list(by_segment.values()), found, repair, progress)
    found.reclaimed_bytes = reclaim(files) if repair else 0
    return found


def _sound_parts(files: Files, folder: str, schema: pa.Schema, found: Verification, repair: bool) -> pa.Table:
    tables = [schema.empty_table()]
    for place in (folder, index.merged_folder(folder)):
        for name in (f"{place}/{part}" for part in index.part_names(files, place)):
            try:
                table = index.read_part(files, name)
                if place == folder:
                    tables.append(table)
            except DamagedStore:
                found.damage.append(Damage(f"{files.path(name)} fails its checksum"))
                if repair:
                    files.write(f"set-aside/{name}", files.read(name))
                    files.remove(name)
    return index.current_rows(index.joined(tables))


def _check_segments(
    files: Files,
    features: FeatureSet,
    segments: list[list[dict[str, Any]]],
    found: Verification,
    repair: bool,
    progress: bool,
) -> None:
    def check(rows: list[dict[str, Any]]) -> dict[str, list[dict[str, Any]]]:
        """The rows that each problem affects."""
        try:
            reader = SegmentReader(files, features, rows[0]["segment"], rows[0]["layout_crc32c"])
        except DamagedStore as error:
            return {str(error): rows}
        problems = defaultdict(list)
        for row in rows:
            try:
                reader.read(row["row"], row["length"])
                if row["record_offset"] is not None:
                    reader.read_record(row["record_offset"], row["length"])
            except DamagedStore as error:
                problems[str(error)].append(row)
        return problems

    total = sum(len(rows) for rows in segments)
    with ThreadPoolExecutor(8) as pool, progress_bar(total, features.name, "clip", show=progress) as bar:
        for rows, problems in zip(segments, pool.map(check, segments), strict=True):
            found.checked_bytes += sum(row["bytes"] for row in rows)
            for problem, affected in problems.items():
                found.damage.append(Damage(problem, tuple(sorted(row["id"] for row in affected))))
                if repair:
                    reason = f"damaged in the store: {problem}"
                    failures = [
                        {"id": row["id"], "generation": row["generation"] + 1, "error": reason} for row in affected
                    ]
                    index.write_part(files, features.index, index.FEATURE_SCHEMA, failures)
            bar.update(len(rows))

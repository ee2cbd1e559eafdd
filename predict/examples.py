"""The examples that new videos are compared with. Their features outlive the call."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path

from tats.durable import Location
from tats.errors import TatsError, some
from tats.extract import Report
from tats.progress import note
from tats.sources import ClipSource, Source, read_source
from tats.sources.origins import Origins
from tats.store import layout
from tats.store.rows import FeatureRows, read_catalog
from tats.user_cache import cache_folder

_MOST_SHARED = 0.5
"""Of a window, with one of another class. Neighbouring marks often overlap a little."""


def cached_examples(
    examples: Location, kind: str, extract_into: Callable[[Source, Path], Report], *, progress: bool
) -> tuple[Report, list[ClipSource]]:
    """Extracts the examples, and lists those that can be read. What is cached never changes the answer."""
    source = read_source(examples)
    if source.lost_classes:
        raise TatsError(
            f"{some(source.lost_classes)} would be a class, but is a broken link or holds no video that can be read. "
            "Mend it, or move it out of the examples."
        )
    if unlabelled := [clip.id for clip in source.clips if clip.label is None]:
        raise TatsError(
            f"{examples} has examples with no class: {some(unlabelled)}. Put each in a folder named for its action."
        )
    labels = {clip.label for clip in source.clips}
    if len(labels) < 2:
        raise TatsError(f"{examples} has only the class {some(labels)}. Add a folder of examples for another action.")
    report = extract_into(source, cache_folder() / kind / hashlib.sha256(source.name.encode()).hexdigest()[:16])
    failed = {failure["id"]: failure["error"] for failure in report.failed}
    failed |= {clip.id: f"the file is missing: {clip.path}" for clip in source.clips if not os.path.exists(clip.path)}
    for clip_id, error in failed.items():
        note(f"The example {clip_id} is left out: {error}.", show=progress)
    for damaged in report.damaged:
        note(f"The example {damaged['id']} is damaged: {damaged['loss']}.", show=progress)
    usable = [clip for clip in source.clips if clip.id not in failed]
    if lost := labels - {clip.label for clip in usable}:
        first = min(clip.id for clip in source.clips if clip.label in lost)
        raise TatsError(
            f"No example of {some(sorted(map(str, lost)))} can be read ({first}: {failed[first]}). Replace it."
        )
    _refuse_two_labels(report, usable)
    return report, usable


def _refuse_two_labels(report: Report, clips: Sequence[ClipSource]) -> None:
    files = layout.locate(report.store)
    catalog = read_catalog(files, windows=True)
    rows = FeatureRows(files, layout.read_feature_set(files, report.features[-1]), catalog).table
    wholes = (row["window_of"] or row["id"] for row in catalog.select(["id", "window_of"]).to_pylist())
    content = {whole: sha256 for whole, sha256 in zip(wholes, rows["source_sha256"].to_pylist(), strict=True) if sha256}
    origins = Origins.of(*zip(*((content[one.id], one.start_seconds, one.end_seconds) for one in clips), strict=True))
    for pair in origins.crossings([clip.label for clip in clips], _MOST_SHARED)[:1]:
        first, second = (f"{clips[place].id} ({clips[place].label})" for place in pair)
        raise TatsError(f"The examples {first} and {second} are the same video, or mostly so. Keep it in one class.")

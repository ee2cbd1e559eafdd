"""A whole extraction: plan, check the space, run, report."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from tats.errors import TatsError
from tats.extract.catalog import retire_unlisted
from tats.extract.choice import clip_stages
from tats.extract.encoders.stage import EncoderStage
from tats.extract.engine.task import Outcome, Task, merge_indexes, run_task
from tats.extract.plan import make_plan, share_of
from tats.extract.settings import Execution, Settings, split_options
from tats.extract.stage import Stage, feature_sets_of
from tats.extract.trackers.imported import name_of_folder
from tats.extract.windows import cut_into_windows
from tats.runtime.durable import Location
from tats.runtime.hardware import pick_device
from tats.runtime.progress import note, progress_bar, size_text
from tats.sources import Source, read_source
from tats.sources.benchmarks import NO_XCLIP
from tats.store import index, layout
from tats.store.files import Files
from tats.store.leftovers import reclaim


@dataclass(frozen=True)
class Report:
    store: str
    videos: int
    """Clips of the source (or of this part of it) that are now complete."""
    extracted: int
    cached: int
    failed: list[dict[str, str]]
    """Each has `id` and `error`."""
    written_bytes: int
    seconds: float
    features: tuple[str, ...]
    """The feature sets' names, which `open_store` takes."""
    damaged: list[dict[str, str]] = field(default_factory=list)
    """Extracted from what is left of them. Each has `id` and `loss`."""
    notes: tuple[str, ...] = ()
    """What the source holds that was left out, or read in another way than it is written."""


def extract(
    source: Location | Source,
    store: Location,
    *,
    root: Location | None = None,
    lists: Location | None = None,
    prune: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Adds whatever `store` lacks of `source`. `options` are the fields of Settings and Execution."""
    how = split_options(options)
    return run_job(source, store, *how, root=root, lists=lists, prune=prune, overwrite=overwrite, progress=progress)


def run_job(
    source: Location | Source,
    store: Location,
    settings: Settings,
    execution: Execution,
    *,
    window_stages: Sequence[Stage] = (),
    tokens: bool = True,
    root: Location | None = None,
    lists: Location | None = None,
    prune: bool = False,
    overwrite: bool = False,
    progress: bool = False,
) -> Report:
    """Extracts tracks and `tokens`, the features of `window_stages`, or both in one pass.

    Those cut long clips into windows. The whole clip gets its own tokens too.
    """
    started = time.perf_counter()
    if execution.device != "auto":
        pick_device(execution.device)
    files = Files(store)
    layout.holds_store(files)
    source = source if isinstance(source, Source) else read_source(source, root, lists)
    for text in source.notes:
        note(text, show=progress)
    if settings.tracker == "npz" and settings.tracker_dir and not settings.tracks_folder:
        settings = replace(settings, tracks_folder=name_of_folder(files, settings.tracker_dir))
    whole_stages = clip_stages(settings) if tokens else []
    families = [stage.encoder.family for stage in whole_stages if isinstance(stage, EncoderStage)]
    if source.benchmark == "kinetics" and any(family.saw_kinetics for family in families):
        raise TatsError(NO_XCLIP)
    stages = [*whole_stages, *window_stages]
    feature_sets, clips = feature_sets_of(stages), share_of(source, execution.part)
    cut = cut_into_windows(clips) if window_stages else None
    plan = make_plan(
        files,
        feature_sets,
        source,
        clips,
        settings.tracker_dir,
        cut.windows if cut else None,
        feature_sets_of(whole_stages),
        overwrite=overwrite,
        progress=progress,
    )
    task = Task(files.address, stages, plan.videos, settings.decoder, execution)
    whole_ids = {wanted.source.id: wanted.source.whole_id for video in plan.videos for wanted in video}
    lacking = len(set(whole_ids.values()))
    freed_bytes = reclaim(files)
    note(f"Freed {size_text(freed_bytes)} that a killed job had left.", show=progress and freed_bytes > 0)
    _check_space(files, task, cut.frame_counts if cut else {}, (lacking, len(clips) - lacking), progress)

    outcome = Outcome()
    try:
        layout.create(files, feature_sets)
        index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, plan.catalog_rows)
        for folder, rows in plan.renewed_rows.items():
            index.write_part(files, folder, index.FEATURE_SCHEMA, rows)
        if plan.videos:
            with progress_bar(task.clip_count, "Extracting", "clip", show=progress) as bar:
                if execution.workers or execution.scheduler:
                    from tats.extract.engine.cluster import run_on_cluster

                    outcome = run_on_cluster(task, bar.update)
                else:
                    outcome = run_task(task, bar.update)
        retired, kept = retire_unlisted(files, feature_sets[-1], source, prune=prune)
        merge_indexes(task)
    except OSError as error:
        raise TatsError(
            f"Cannot write to {files.location}: {error.strerror or error}. Finished clips are safe; "
            "put that right and run the same command again."
        ) from error
    note(f"Retired {retired} clips that the source no longer lists.", show=progress and retired > 0)
    note(
        f"Kept {kept} clips that the source no longer lists; --prune retires them.",
        show=progress and kept > 0,
    )
    failed = {whole_ids[clip_id]: error for clip_id, error in sorted(outcome.failed.items(), reverse=True)}
    return Report(
        store=os.fspath(store),
        videos=len(clips) - len(failed),
        extracted=lacking - len(failed),
        cached=len(clips) - lacking,
        failed=[{"id": clip_id, "error": error} for clip_id, error in sorted(failed.items())],
        written_bytes=outcome.written_bytes,
        seconds=round(time.perf_counter() - started, 2),
        features=tuple(features.name for features in feature_sets),
        damaged=[{"id": clip_id, "loss": loss} for clip_id, loss in sorted(outcome.losses.items())],
        notes=source.notes,
    )


def _check_space(
    files: Files, task: Task, frame_counts: Mapping[str, int], counts: tuple[int, int], progress: bool
) -> None:
    lacking, cached = counts
    makers = {features.name: (stage, features.kind) for stage in task.stages for features in stage.feature_sets}
    needed = sum(
        stage.expected_bytes(kind, frame_counts.get(clip.source.id, 0))
        for clips in task.videos
        for clip in clips
        for stage, kind in map(makers.__getitem__, clip.generations)
    )
    free = files.free_bytes()
    if free is not None and needed > free:
        raise TatsError(
            f"{lacking} clips need about {size_text(needed)}, and the disk of {files.location} has "
            f"{size_text(free)} free. Free some space or choose another --store."
        )
    of_free = "" if free is None else f" of {size_text(free)} free"
    note(
        f"{lacking} clips to extract, {cached} already cached; about {size_text(needed)}{of_free}.",
        show=progress and bool(task.videos),
    )

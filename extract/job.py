"""A whole extraction: plan, check the space, run, report."""

import os
import time
from dataclasses import dataclass
from typing import Any

from tats.errors import TatsError
from tats.extract.checkpoint import Checkpoint, find_checkpoint
from tats.extract.plan import make_plan, retire_unlisted, share_of
from tats.extract.settings import Execution, Settings
from tats.extract.task import Outcome, Task, merge_indexes, run_task
from tats.extract.trackers import tracker_settings
from tats.hardware import pick_device
from tats.progress import note, progress_bar, size_text
from tats.sources import Source, read_source
from tats.store import index, layout
from tats.store.files import Files
from tats.store.layout import FeatureSet, Location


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


def extract(
    source: Location | Source,
    store: Location,
    *,
    root: Location | None = None,
    lists: Location | None = None,
    prune: bool = False,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Adds whatever `store` lacks of `source`. `options` are the fields of Settings and Execution."""
    started = time.perf_counter()
    execution = Execution(**{key: options.pop(key) for key in Execution.__dataclass_fields__ if key in options})
    settings = Settings(**options)
    if execution.device != "auto":
        pick_device(execution.device)
    files = Files(store)
    layout.holds_store(files)
    source = source if isinstance(source, Source) else read_source(source, root, lists)
    for text in source.notes:
        note(text, show=progress)
    checkpoint = find_checkpoint(settings.backbone)
    tracks, tokens = feature_sets = describe_features(settings, checkpoint)
    plan = make_plan(files, feature_sets, source, share_of(source, execution.part), settings.tracker_dir)
    task = Task(files.address, feature_sets, settings, execution, checkpoint, plan.videos)
    _check_space(files, task, plan.cached, progress)

    outcome = Outcome()
    try:
        layout.create(files, feature_sets)
        index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, plan.catalog_rows)
        if plan.videos:
            with progress_bar(task.clip_count, "Extracting", "clip", show=progress) as bar:
                if execution.workers or execution.scheduler:
                    from tats.extract.cluster import run_on_cluster

                    outcome = run_on_cluster(task, bar.update)
                else:
                    outcome = run_task(task, bar.update)
        retired, kept = retire_unlisted(files, tokens, source, prune=prune)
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
    return Report(
        store=os.fspath(store),
        videos=plan.cached + outcome.extracted,
        extracted=outcome.extracted,
        cached=plan.cached,
        failed=[{"id": clip_id, "error": error} for clip_id, error in sorted(outcome.failed.items())],
        written_bytes=outcome.written_bytes,
        seconds=round(time.perf_counter() - started, 2),
        features=(tracks.name, tokens.name),
    )


def describe_features(settings: Settings, checkpoint: Checkpoint) -> tuple[FeatureSet, FeatureSet]:
    if settings.image_size % checkpoint.patch_pixels:
        raise TatsError(
            f"--image-size is {settings.image_size}; give a multiple of the patch size, {checkpoint.patch_pixels}."
        )
    shared: dict[str, Any] = {"frames": settings.frames} | (
        {} if settings.decoder == "pyav" else {"decoder": settings.decoder}
    )
    tracks = {**tracker_settings(settings.tracker, settings.tracker_dir), **shared, "grid": settings.grid}
    tokens = {
        "weights_sha256": checkpoint.sha256,
        "channels": checkpoint.channels,
        **shared,
        "image_size": settings.image_size,
        "patch_size": checkpoint.patch_pixels,
        "precision": settings.precision,
    }
    origin = {"backbone": checkpoint.name, "revision": checkpoint.revision}
    return FeatureSet("tracks", tracks), FeatureSet("tokens", tokens, origin)


def _check_space(files: Files, task: Task, cached: int, progress: bool) -> None:
    settings, checkpoint = task.settings, task.checkpoint
    patches = (settings.image_size // checkpoint.patch_pixels) ** 2
    clip_bytes = {
        "tokens": settings.frames * (patches * (checkpoint.channels + 4) + 2 * checkpoint.channels),
        "tracks": settings.frames * settings.grid**2 * 30 + 20_000,  # Typical of real clips, after compression.
    }
    needed = sum(clip_bytes[kind] for clips in task.videos for clip in clips for kind in clip.generations)
    free = files.free_bytes()
    if free is not None and needed > free:
        raise TatsError(
            f"{task.clip_count} clips need about {size_text(needed)}, and the disk of {files.location} has "
            f"{size_text(free)} free. Free some space or choose another --store."
        )
    of_free = "" if free is None else f" of {size_text(free)} free"
    note(
        f"{task.clip_count} clips to extract, {cached} already cached; about {size_text(needed)}{of_free}.",
        show=progress and bool(task.videos),
    )

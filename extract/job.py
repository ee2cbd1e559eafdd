"""A whole extraction: plan, check the space, run, report."""

import os
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tats.errors import TatsError
from tats.extract.checkpoint import Checkpoint, find_checkpoint
from tats.extract.key_frames import FrameStage
from tats.extract.plan import make_plan, retire_unlisted, share_of
from tats.extract.settings import Execution, Settings
from tats.extract.task import Outcome, Task, merge_indexes, run_task
from tats.extract.trackers import tracker_settings
from tats.extract.windows import cut_into_windows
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
    return run_job(source, store, *split_options(options), root=root, lists=lists, prune=prune, progress=progress)


def split_options(options: Mapping[str, Any]) -> tuple[Settings, Execution]:
    execution = {key: value for key, value in options.items() if key in Execution.__dataclass_fields__}
    return Settings(**{key: value for key, value in options.items() if key not in execution}), Execution(**execution)


def run_job(
    source: Location | Source,
    store: Location,
    settings: Settings,
    execution: Execution,
    *,
    frame_stage: FrameStage | None = None,
    tokens: bool = True,
    windows_only: bool = False,
    root: Location | None = None,
    lists: Location | None = None,
    prune: bool = False,
    progress: bool = False,
) -> Report:
    """Extracts tracks and `tokens`, a frame stage's features, or both in one pass.

    A frame stage cuts long clips into windows. Unless `windows_only`, the whole clip gets its own tokens too.
    """
    started = time.perf_counter()
    if execution.device != "auto":
        pick_device(execution.device)
    files = Files(store)
    layout.holds_store(files)
    source = source if isinstance(source, Source) else read_source(source, root, lists)
    for text in source.notes:
        note(text, show=progress)
    checkpoint = find_checkpoint(settings.backbone) if tokens else None
    feature_sets = (
        *(describe_features(settings, checkpoint) if checkpoint else ()),
        *(frame_stage.feature_sets if frame_stage else ()),
    )
    clips = share_of(source, execution.part)
    cut = cut_into_windows(clips) if frame_stage else None
    whole_kinds = () if windows_only else ("tracks", "tokens")
    plan = make_plan(
        files, feature_sets, source, clips, settings.tracker_dir, cut.windows if cut else None, whole_kinds
    )
    task = Task(files.address, feature_sets, settings, execution, checkpoint, plan.videos, frame_stage)
    whole_ids = {wanted.source.id: wanted.source.whole_id for video in plan.videos for wanted in video}
    lacking = len(set(whole_ids.values()))
    _check_space(files, task, cut.frame_counts if cut else {}, (lacking, len(clips) - lacking), progress)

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


def _expected_bytes(task: Task, kind: str, frame_count: int) -> int:
    settings, checkpoint = task.settings, task.checkpoint
    if kind == "tokens" and checkpoint:
        patches = (settings.image_size // checkpoint.patch_pixels) ** 2
        return settings.frames * (patches * (checkpoint.channels + 4) + 2 * checkpoint.channels)
    if kind != "tracks" and task.frame_stage:
        return (frame_count // task.frame_stage.key_frames.every + 1) * task.frame_stage.bytes_per_frame(kind)
    return settings.frames * settings.grid**2 * 30 + 20_000  # Typical of real tracks, after compression.


def _check_space(
    files: Files, task: Task, frame_counts: Mapping[str, int], counts: tuple[int, int], progress: bool
) -> None:
    lacking, cached = counts
    needed = sum(
        _expected_bytes(task, kind, frame_counts.get(clip.source.id, 0))
        for clips in task.videos
        for clip in clips
        for kind in clip.generations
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

"""Detects actions in new videos, with a trained detector or from a few examples."""

import json
import os
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError, require_range
from tats.extract.checkpoint import find_checkpoint
from tats.extract.job import Report, describe_features, run_job, split_options
from tats.hardware import pick_device
from tats.predict.features import cached_examples, clips_of, extraction_options
from tats.sources import Source, read_source
from tats.stad.box_table import write_tubes
from tats.stad.default import DefaultDetector
from tats.stad.evaluation import detect_cached
from tats.stad.extraction import query_stage
from tats.stad.few_shot import FewShotDetector, steadied
from tats.stad.rendering import render_tubes
from tats.stad.run import Detector, DetectorSettings, load_detector, read_detector_settings
from tats.stad.trimming import Trim, trimmed_tubes
from tats.stad.tubes import Tube
from tats.store import QueryStore, Store, layout
from tats.store.files import check_output, write_durably
from tats.store.layout import Location
from tats.train.run import require_held
from tats.user_cache import cache_folder


@dataclass(frozen=True)
class Detection:
    video: str
    label: str
    score: float
    start: float
    end: float
    """The times of its first and last frame, in seconds."""
    first_frame: int
    """Counted from 1."""
    boxes: list[list[float]]
    """x1, y1, x2, y2 in pixels of the upright frame, for each frame from the first."""
    scores: list[float]


@dataclass(frozen=True)
class Detections:
    tubes: list[Detection]
    failed: list[dict[str, str]]
    """Each has `video` and `error`."""
    written: list[str]


def detect(
    videos: Location | Sequence[Location],
    examples: Location | None = None,
    run: Location | None = None,
    *,
    output: Location | None = None,
    render: Location | None = None,
    min_score: float = 0.1,
    device: str = "auto",
    progress: bool = False,
    **options: Any,
) -> Detections:
    """Labels come from `examples` (class folders, or a CSV list) where given, and otherwise from the `run`.

    `output` takes the tubes as .csv or .json, and `render` the video with them drawn, as .mp4.
    `options` are backbone, tracker, tracker_dir, detector and every.
    """
    if not examples and not run:
        raise TatsError("Say what to look for: --examples DIR with clips of each action, or --run DIR.")
    require_range("--min-score", min_score, 0, 1)
    named = [videos] if isinstance(videos, str | os.PathLike) else videos
    clips = {clip.id: (name, clip) for video in named for name, clip in clips_of(video, None, None)}
    if not clips or (render and len(clips) > 1):
        raise TatsError(f"There are {len(clips)} videos. Name at least one, and with --render exactly one.")
    inputs = [clip.path for _, clip in clips.values()]
    if examples:
        inputs += [os.fspath(examples), *(clip.path for clip in read_source(examples).clips)]
    check_output("--output", output, (".csv", ".json"), inputs)
    check_output("--render", render, (".mp4",), inputs)
    settings = read_detector_settings(Path(run)) if run else None
    model = load_detector(Path(run), settings, pick_device(device)) if run and settings else None
    if examples and settings and not settings.pair:
        raise TatsError(f"The run in {run} has the paper's recipe, which cannot take --examples. Leave one out.")
    given = {key: value for key, value in options.items() if value is not None}
    extract = _extractor(run, settings, given, device, progress)

    finder: Detector | FewShotDetector | None = model
    if examples:
        report, usable = cached_examples(examples, "detection-examples", extract, progress=progress)
        finder = _from_examples(*_opened(report), [(str(clip.label), clip.id) for clip in usable], model)
    assert finder is not None
    cache_folder().mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache_folder(), prefix="videos-") as folder:
        queries, tokens = _opened(
            extract(Source("new videos", tuple(clip for _, clip in clips.values())), Path(folder))
        )
        tubes = []
        for clip_id in (clip_id for clip_id in clips if clip_id in queries.windows):
            found = _tubes(finder, queries, tokens, clip_id, Trim(min_score, best_only=True))
            tubes += _timed(sorted(found, key=lambda tube: tube.frames[0]), queries, clip_id, clips[clip_id][0])
    result = Detections(
        tubes=[_as_detection(tube) for tube in tubes],
        failed=[{"video": clips[clip_id][0], "error": error} for clip_id, error in queries.failed.items()],
        written=[os.fspath(file) for file in (output, render) if file and queries.windows],
    )
    if output and queries.windows:
        if Path(output).suffix.lower() == ".csv":
            write_tubes(Path(output), tubes)
        else:
            write_durably(Path(output), json.dumps(asdict(result)).encode())
    if render and queries.windows:
        render_tubes(Path(render), inputs[0], tubes)
    return result


def _opened(report: Report) -> tuple[QueryStore, Store | None]:
    files = layout.locate(report.store)
    pairs = layout.matching_pairs(layout.feature_sets(files), report.features)
    clips = Store(files, *pairs[0], windows=True) if pairs else None
    return QueryStore(files, layout.choose_queries(files, report.features)), clips


def _extractor(
    run: Location | None, settings: DetectorSettings | None, given: dict[str, Any], device: str, progress: bool
) -> Callable[[Source, Path], Report]:
    """A run needs the very features that it was trained on."""
    options = extraction_options(settings.pair if settings else None, given.get("backbone"), given.get("tracker"))
    if settings:
        names = ("detector", "every", "short_side", "shift", "shift_fraction")
        facts = settings.queries.facts
        options |= {name: facts[name] for name in names if name in facts} | {
            "keep_encoder": settings.recipe.replays_decoder
        }
    stage, rest = query_stage(options | given | {"device": device})
    if settings:
        stage = replace(stage, precision=facts["precision"], decoder=facts.get("decoder", "pyav"))
        rest["decoder"] = stage.decoder
        engine = split_options(rest)[0]
        pair = describe_features(engine, find_checkpoint(engine.backbone)) if settings.pair else ()
        needed = [settings.queries, *(settings.pair or ())]
        require_held(needed, [*stage.feature_sets, *pair], "these options give", Path(str(run)))

    def extract(source: Source, folder: Path) -> Report:
        tokens = not settings or bool(settings.pair)
        return run_job(
            source,
            folder,
            *split_options(rest),
            frame_stage=stage,
            tokens=tokens,
            windows_only=True,
            prune=True,
            progress=progress,
        )

    return extract


def _from_examples(
    queries: QueryStore, clips: Store | None, examples: Sequence[tuple[str, str]], trained: Detector | None
) -> FewShotDetector:
    assert clips is not None
    finder = FewShotDetector(clips.tokens, trained.boxes if isinstance(trained, DefaultDetector) else steadied)
    windows = [(label, name) for label, clip_id in examples for name in queries.windows[clip_id]]
    finder.learn([(label, finder.describe(clips[name], queries[name])) for label, name in windows])
    return finder


def _tubes(
    finder: Detector | FewShotDetector, queries: QueryStore, clips: Store | None, clip_id: str, trim: Trim
) -> list[Tube]:
    if not isinstance(finder, FewShotDetector):
        return detect_cached(finder, queries, clips, clip_id, trim)[0]
    assert clips is not None
    scored = [finder.scored(finder.describe(clips[name], queries[name])) for name in queries.windows[clip_id]]
    return trimmed_tubes(clip_id, scored, finder.labels, trim)


def _timed(tubes: Sequence[Tube], queries: QueryStore, clip_id: str, name: str) -> list[Tube]:
    """Times are the frames' own: no frame rate is assumed."""
    windows = (queries[window_id] for window_id in queries.windows[clip_id])
    frames, seconds = np.concatenate([[window.frame_indices + 1, window.seconds] for window in windows], axis=1)
    return [replace(tube, video=name, seconds=np.interp(tube.frames, frames, seconds)) for tube in tubes]


def _as_detection(tube: Tube) -> Detection:
    assert tube.seconds is not None and tube.scores is not None
    start, end = tube.seconds[[0, -1]].round(3).tolist()
    boxes, scores = tube.boxes.round(1).tolist(), tube.scores.round(4).tolist()
    return Detection(tube.video, tube.label, round(tube.score, 4), start, end, int(tube.frames[0]), boxes, scores)

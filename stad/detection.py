"""Detects actions in new videos, with a trained detector or from a few examples."""

import json
import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from tats.durable import Location
from tats.errors import TatsError, require_range
from tats.extract.choice import clip_stages
from tats.extract.job import Report, run_job
from tats.extract.memory import arrays_of, as_clip, extract_in_memory, size_of
from tats.extract.settings import Execution, Settings, split_options
from tats.extract.stage import Extracted, Stage, feature_sets_of
from tats.extract.windows import cut_into_windows
from tats.hardware import pick_device
from tats.outputs import claim_output
from tats.predict.examples import cached_examples, read_examples, refuse_two_labels
from tats.predict.setup import USUAL_BACKBONES, extraction_options
from tats.predict.videos import named_clips
from tats.sources import Source, read_source
from tats.sources.clips import printable
from tats.stad.annotations.box_table import tubes_as_csv
from tats.stad.detectors.default import DefaultDetector
from tats.stad.detectors.few_shot import FewShotDetector, steadied
from tats.stad.detectors.finding import Finder, joined_windows, scored_window
from tats.stad.detr.stage import QueryStage
from tats.stad.extraction import query_stage
from tats.stad.run import Detector, DetectorSettings, load_detector, read_detector_settings
from tats.stad.tubes.rendering import render_tubes
from tats.stad.tubes.trimming import Trim
from tats.stad.tubes.tube import Tube
from tats.store import Queries, QueryStore, Store, layout
from tats.store.queries import encoder_output
from tats.train.runs.record import require_held
from tats.user_cache import DETECTION_EXAMPLES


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
    overwrite: bool = False,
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
    clips = {clip.id: (name, clip) for name, clip in named_clips(videos, progress=progress)}
    if not clips or (render and len(clips) > 1):
        raise TatsError(f"There are {len(clips)} videos. Name at least one, and with --render exactly one.")
    inputs = [clip.path for _, clip in clips.values()]
    if examples:
        inputs += [os.fspath(examples), *(clip.path for clip in read_source(examples).clips)]
    table = claim_output("--output", output, (".csv", ".json"), overwrite=overwrite, inputs=inputs) if output else None
    film = claim_output("--render", render, (".mp4",), overwrite=overwrite, inputs=inputs) if render else None
    settings = read_detector_settings(Path(run)) if run else None
    model = load_detector(Path(run), settings, pick_device(device)) if run and settings else None
    if examples and settings and not settings.pair:
        raise TatsError(f"The run in {run} has the paper's recipe, which cannot take --examples. Leave one out.")
    given = {key: value for key, value in options.items() if value not in (None, ())}
    stage, engine, execution = _extraction(settings, given | {"device": device})
    tokens = not settings or bool(settings.pair)
    stages = [*(clip_stages(engine) if tokens else ()), stage]
    if run and settings:
        needed = [settings.queries, *(settings.pair or ())]
        require_held(needed, feature_sets_of(stages), "these options give", Path(run))

    def extract(source: Source, folder: Path) -> Report:
        how: dict[str, Any] = {
            "tokens": tokens,
            "windows_only": True,
            "prune": True,
            "overwrite": True,
            "progress": progress,
        }
        return run_job(source, folder, engine, execution, window_stages=[stage], **how)

    finder: Finder | None = model
    if examples:
        source = read_examples(examples, progress=progress)
        report, usable = cached_examples(source, DETECTION_EXAMPLES, extract, progress=progress)
        refuse_two_labels(usable)
        finder = _from_examples(report, [(one.label, one.name) for one in usable], model)
    assert finder is not None
    cut = cut_into_windows([clip for _, clip in clips.values()]).windows
    windows = {clip_id: cut.get(clip_id, [clip]) for clip_id, (_, clip) in clips.items()}
    every_window = [window for some in windows.values() for window in some]
    results = extract_in_memory(every_window, stages, engine.decoder, execution, progress=progress)
    seen = {result.wanted.source.id: result.error or _seen(finder, result, stages) for result in results}
    tubes, failed = [], []
    for clip_id, (name, _) in clips.items():
        parts = [seen[window.id] for window in windows[clip_id]]
        if len(sound := [part for part in parts if isinstance(part, _Seen)]) == len(parts):
            tubes += _timed_tubes(finder, name, sound, Trim(min_score, best_only=True))
        else:
            failed.append({"video": name, "error": printable(next(part for part in parts if isinstance(part, str)))})
    any_read = len(failed) < len(clips)
    result = Detections(
        tubes=[_as_detection(tube) for tube in tubes],
        failed=failed,
        written=[os.fspath(file) for file in (output, render) if file and any_read],
    )
    if table and any_read:
        table.write(tubes_as_csv(tubes) if table.suffix == ".csv" else json.dumps(asdict(result)).encode())
    if film and any_read:
        with film.writing() as file:
            render_tubes(file, inputs[0], tubes)
    return result


def _extraction(settings: DetectorSettings | None, given: dict[str, Any]) -> tuple[QueryStage, Settings, Execution]:
    """A run needs the very features that it was trained on."""
    backbone = given.get("backbone", None if settings else USUAL_BACKBONES[0])
    options = extraction_options(settings.pair if settings else None, backbone, given.get("tracker"))
    if settings:
        names = ("detector", "every", "short_side", "shift", "shift_fraction")
        facts = settings.queries.facts
        options |= {name: facts[name] for name in names if name in facts} | {
            "keep_encoder": settings.recipe.replays_decoder
        }
    stage, rest = query_stage(options | given)
    if settings:
        stage = replace(stage, precision=facts["precision"], decoder=facts.get("decoder", "pyav"))
        rest["decoder"] = stage.decoder
    return stage, *split_options(rest)


def _from_examples(report: Report, examples: Sequence[tuple[str, str]], trained: Detector | None) -> FewShotDetector:
    files = layout.locate(report.store)
    queries = QueryStore(files, layout.choose_queries(files, report.features))
    clips = Store(files, *layout.choose_pair(files, report.features), windows=True)
    finder = FewShotDetector(clips.tokens, trained.boxes if isinstance(trained, DefaultDetector) else steadied)
    windows = [(label, name) for label, clip_id in examples for name in queries.windows[clip_id]]
    finder.learn([(label, finder.describe(clips[name], queries[name])) for label, name in windows])
    return finder


@dataclass(frozen=True)
class _Seen:
    """What is kept of a window once it has been scored."""

    scored: Any
    frame_indices: np.ndarray
    seconds: np.ndarray


def _seen(finder: Finder, result: Extracted, stages: Sequence[Stage]) -> _Seen:
    window = Queries(result.wanted.source.id, size_of(result), **arrays_of(result, stages, "queries")[0][1])
    clip = as_clip(result, stages) if len(stages) > 1 else None
    scored = scored_window(finder, window, clip, lambda: encoder_output(arrays_of(result, stages, "encoder")[0][1]))
    return _Seen(scored, window.frame_indices, window.seconds)


def _timed_tubes(finder: Finder, name: str, windows: Sequence[_Seen], trim: Trim) -> list[Tube]:
    """Times are the frames' own: no frame rate is assumed."""
    tubes = sorted(joined_windows(finder, name, [one.scored for one in windows], trim)[0], key=lambda t: t.frames[0])
    frames, seconds = np.concatenate([[window.frame_indices + 1, window.seconds] for window in windows], axis=1)
    return [replace(tube, seconds=np.interp(tube.frames, frames, seconds)) for tube in tubes]


def _as_detection(tube: Tube) -> Detection:
    assert tube.seconds is not None and tube.scores is not None
    start, end = tube.seconds[[0, -1]].round(3).tolist()
    boxes, scores = tube.boxes.round(1).tolist(), tube.scores.round(4).tolist()
    return Detection(tube.video, tube.label, round(tube.score, 4), start, end, int(tube.frames[0]), boxes, scores)

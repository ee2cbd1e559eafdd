"""Detects actions in new videos, with a trained detector or from a few examples."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from tats.errors import TatsError, VideoError, require_range
from tats.extract.choice import clip_stages
from tats.extract.settings import split_options
from tats.extract.stage import feature_sets_of
from tats.predict import Recognizer
from tats.predict.examples import Examples
from tats.predict.fitting import ExampleSet
from tats.predict.labelling import loaded
from tats.predict.setup import extraction_options
from tats.predict.videos import recording_paths
from tats.runtime.durable import Location
from tats.runtime.hardware import pick_device
from tats.runtime.names import name_key
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.stad.annotations.filmed import filmed_file
from tats.stad.answers import Detection, DetectionFiles, Detections
from tats.stad.detectors.default import DefaultDetector
from tats.stad.detectors.detector import Detector
from tats.stad.detectors.few_shot import FewShotDetector
from tats.stad.detr.stage import AUTO
from tats.stad.extraction import query_stage
from tats.stad.run import DetectorSettings, load_detector, read_detector_settings
from tats.stad.seeing import Seeing
from tats.stad.tubes.trimming import Trim
from tats.stad.tubes.tube import Filmed, Tube
from tats.train.runs.record import require_held

MOVING = "moving"
_RECOGNISING = ("backbone", "tracker", "tracker_dir")


def detect(
    videos: Location | Sequence[Location],
    examples: Examples | None = None,
    run: Location | None = None,
    *,
    model: Location | Recognizer | None = None,
    classes: str | Sequence[str] | None = None,
    root: Location | None = None,
    output: Location | None = None,
    events: Location | None = None,
    format: str | None = None,
    render: Location | None = None,
    overwrite: bool = False,
    min_score: float | None = None,
    device: str = "auto",
    progress: bool = False,
    **options: Any,
) -> Detections:
    """Labels come from `examples`, `classes` or a fitted `model` where given, and otherwise from the `run`.

    `output` takes the boxes, `events` the table of who does what and when, and `render` the video with the tubes drawn.
    `options` are actor, backbone, tracker, tracker_dir, detector and every.
    """
    if not (examples or classes or model or run):
        raise TatsError(
            "Say what to look for: --examples with clips or marks of each action, --classes, --model or --run."
        )
    require_range("--min-score", min_score or 0, 0, 1)
    paths = recording_paths(videos, progress=progress)
    given = {key: value for key, value in options.items() if value not in (None, ())} | {"device": device}
    own: dict[str, Any] = {key: value for key, value in given.items() if key in (*_RECOGNISING, "device")}
    settings = read_detector_settings(Path(run)) if run else None
    if settings and not settings.pair and (examples or classes or model):
        raise TatsError(f"The run in {run} has the paper's recipe, which cannot take examples. Leave one out.")
    recognizer, example_set = loaded(model, [examples, classes], **own) if model else None, None
    if not model and (examples or classes):
        seen_with: dict[str, Any] = {"backbone": _backbones(settings)} if settings else {}
        example_set = ExampleSet.read(examples, classes, root=root, progress=progress, **seen_with | own)
    inputs = [*paths.values(), *(example_set.files if example_set else ())]
    files = DetectionFiles(paths, output, events, render, format, overwrite=overwrite, inputs=inputs)
    known = recognizer.knowledge if recognizer else example_set.start if example_set else None
    if known and not settings:  # Following actors takes only the first encoder.
        given |= {"backbone": known.setup.settings.backbones[:1], "tracker": known.setup.settings.tracker}
    seeing = _seeing(run, settings, given, progress)

    trained = load_detector(Path(run), settings, pick_device(device)) if run and settings else None
    detector: Detector | None = trained
    if recognizer := Recognizer(example_set.for_clips(progress=progress)) if example_set else recognizer:
        refine = trained.boxes if isinstance(trained, DefaultDetector) else None
        detector = FewShotDetector(recognizer, refine, or_moving="actor" not in given)
    assert detector is not None
    trim = Trim(detector.least_score if min_score is None else min_score, best_only=True)

    tubes, failed, read = list[Tube](), [], dict[str, Filmed]()
    for clip, windows in seeing([ClipSource(name, path) for name, path in paths.items()]):
        try:
            found = detector.find(clip, windows, trim).tubes
            read[clip.id] = filmed_file(clip.id, clip.path)
        except VideoError as error:
            failed.append({"video": clip.id, "error": printable(str(error))})
            continue
        tubes += _timed(found, read[clip.id])
    result = Detections([*map(Detection.of, tubes)], failed, [], trim.least_score)
    files.write(result, tubes, read, detector.labels)
    return result


def _backbones(settings: DetectorSettings) -> list[str]:
    return [one.origin["backbone"] for one in settings.features if one.kind in ("tokens", "pooled")]


def _seeing(run: Location | None, settings: DetectorSettings | None, given: dict[str, Any], progress: bool) -> Seeing:
    """A run needs the very features that it was trained on."""
    if name_key(given.get("actor", "")) == MOVING and not settings:
        engine, execution = split_options({key: given[key] for key in given.keys() - {"actor", "every", "detector"}})
        return Seeing(clip_stages(engine), engine.decoder, execution, progress)
    options: dict[str, Any] = {"every": AUTO}
    if settings:
        facts, names = settings.queries.facts, ("detector", "every", "actor", "short_side", "shift", "shift_fraction")
        options = extraction_options(settings.pair, _backbones(settings), given.get("tracker"))
        options |= {name: facts[name] for name in names if name in facts}
        options |= {"keep_encoder": settings.recipe.replays_decoder, "decoder": facts.get("decoder", "pyav")}
    stage, rest = query_stage(options | given)
    engine, execution = split_options(rest)
    stage = replace(stage, precision=settings.queries.facts["precision"]) if settings else stage
    stages = [*(() if settings and not settings.pair else clip_stages(engine)), stage]
    made = feature_sets_of(stages)
    if run and settings:
        require_held(settings.features, made, "these options give", Path(run))
    return Seeing(stages, engine.decoder, execution, progress)


def _timed(tubes: Sequence[Tube], video: Filmed) -> list[Tube]:
    """In order, with the frames' own times. Actors are numbered from 1 as they first act."""
    numbers: dict[int, int] = {}
    return [
        replace(
            tube,
            seconds=video.seconds[(tube.frames - 1).clip(max=len(video.seconds) - 1)],
            actor=tube.actor and numbers.setdefault(tube.actor, len(numbers) + 1),
        )
        for tube in sorted(tubes, key=lambda tube: (tube.frames[0], tube.boxes[0, 0]))
    ]

"""Runs a trained detector on a split's test videos, and scores it."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from tats.errors import TatsError, some
from tats.runtime.durable import Location
from tats.runtime.hardware import pick_device
from tats.runtime.names import Names
from tats.runtime.outputs import claim_output
from tats.runtime.progress import progress_bar
from tats.sources import ClipSource
from tats.stad.annotations.annotated import Annotated
from tats.stad.annotations.box_table import tubes_as_csv
from tats.stad.annotations.filmed import films_in_store
from tats.stad.annotations.truth import Split, find_truth, read_truth
from tats.stad.detectors.detector import cached_windows
from tats.stad.metrics.scoring import Scores, require_test_boxes, score_tubes
from tats.stad.run import load_detector, open_caches, read_detector_settings, with_tokens
from tats.stad.training import CONTENT_DIGITS, default_run
from tats.stad.tubes.trimming import FOR_SCORING
from tats.stad.tubes.tube import Tube


@dataclass(frozen=True)
class DetectorScores(Scores):
    missing_videos: list[str]
    """Annotated for testing, but not in the store. They count as missed."""
    short_videos: list[str]
    """They decode to fewer frames than are annotated. The rest count as missed."""
    run: str
    seconds: float


@dataclass(frozen=True)
class Tested:
    scores: DetectorScores
    tubes: list[Tube]
    data: Annotated
    truth: Path
    split: Split


def evaluate_detector(store: Location | None = None, run: Location | None = None, **options: Any) -> DetectorScores:
    """`options` are those of `examine_detector`."""
    return examine_detector(store, run, **options).scores


def examine_detector(
    store: Location | None = None,
    run: Location | None = None,
    *,
    truth: Location | None = None,
    root: Location | None = None,
    split: Split | None = None,
    features: Sequence[str] = (),
    output: Location | None = None,
    overwrite: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> Tested:
    """`truth` and `split` are the run's by default. `output` takes the tubes as CSV."""
    started, run = time.perf_counter(), Path(run) if run else default_run(store)
    settings = read_detector_settings(run)
    truth = find_truth(truth, root) if truth or root else Path(settings.truth)
    split = settings.split if split is None else split
    table = claim_output("--output", output, (".csv",), overwrite=overwrite, inputs=[truth]) if output else None
    queries, clips = open_caches(store, run, settings, features)
    known = read_truth(truth, split, films_in_store(queries))
    require_test_boxes(known, truth, split)
    names = Names(known.labels)
    if not any(map(names.find, settings.labels)):
        raise TatsError(f"The run in {run} knows {some(settings.labels)}, and {truth} has none of these classes.")
    data, trained_on = Annotated(with_tokens(queries, clips), known, known.test_videos), set(settings.contents)
    if seen := [video for video in data.clip_of if data.content(video)[:CONTENT_DIGITS] in trained_on]:
        raise TatsError(
            f"The run in {run} was trained on {some(seen)}, so they cannot test it. Use the run's --split; "
            "in a CSV, mark videos as train or test in a column `split`, and train again."
        )
    model = load_detector(run, settings, pick_device(device))
    tubes: list[Tube] = []
    boxes: list[Tube] = []
    with progress_bar(len(data.clip_of), "Detecting", "video", show=progress) as bar:
        for video, clip_id in data.clip_of.items():
            found = model.find(ClipSource(clip_id, ""), cached_windows(queries, clips, clip_id), FOR_SCORING)
            for own, kept in ((found.tubes, tubes), (found.boxes, boxes)):
                kept += [
                    data.as_annotated(video, replace(one, label=names.find(one.label) or one.label)) for one in own
                ]
            bar.update()
    seconds = round(time.perf_counter() - started, 2)
    scores = DetectorScores(
        **vars(score_tubes(tubes, known, boxes)), **vars(data.coverage), run=str(run), seconds=seconds
    )
    if table:
        table.write(tubes_as_csv(tubes))
    return Tested(scores, tubes, data, truth, split)

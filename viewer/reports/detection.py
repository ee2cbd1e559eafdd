"""The report of a detector's evaluation."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.errors import TatsError
from tats.findings import detection_findings
from tats.pictures.drawing import PALETTE, with_boxes
from tats.pictures.footage import existing_root, scaled, video_frames
from tats.runtime.durable import Location
from tats.stad.metrics.key_frames import find_key_frames
from tats.stad.tubes.tube import Tube, tube_iou, tubes_by_video
from tats.viewer.reports import parts
from tats.viewer.reports.curves import run_curves
from tats.viewer.reports.tube_mistakes import LEAST_OVERLAP, TubeMistake, overlaps, tube_mistakes

if TYPE_CHECKING:
    from tats.stad.annotations.annotated import Annotated
    from tats.stad.evaluation import DetectorScores, Tested

_KEY, _PICTURES, _PICTURE_PIXELS = f"video_map@{LEAST_OVERLAP}", 4, 260
_COLOURS = {"truth": PALETTE[3], "found": PALETTE[2]}
_MISSED_PLACES = 3

_Videos = list[tuple[list[Tube], list[Tube]]]
"""The true and the detected tubes of each video."""


def report_detector(
    file: Location | None,
    store: Location | None = None,
    run: Location | None = None,
    *,
    baseline: Location | None = None,
    root: Location | None = None,
    overwrite: bool = False,
    **options: Any,
) -> DetectorScores:
    """Evaluates as `evaluate_detector` does, and writes the page. Moved videos are looked for in `root` too."""
    from tats.stad.evaluation import evaluate_detector, examine_detector

    path = parts.report_file(file, overwrite)
    tested = examine_detector(store, run, root=_if_annotated(existing_root(root)), overwrite=overwrite, **options)
    same = {"truth": tested.truth, "split": tested.split, "device": options.get("device", "auto")}
    scores, other = tested.scores, evaluate_detector(store, baseline, **same) if baseline else None
    videos = _as_scored(tested)

    def by_class(of: DetectorScores) -> dict[str, float]:
        return {label: row[_KEY] for label, row in sorted(of.per_class.items(), key=lambda entry: entry[1][_KEY])}

    report = parts.Report(
        title="Detection",
        names=parts.run_names(scores.run, baseline),
        statements=detection_findings(vars(scores)),
        curves=run_curves(Path(scores.run)),
        comparisons=[
            parts.Comparison("Mean average precision", "Measure", scores.means, other.means if other else None),
            parts.Comparison("Video-AP at 0.5 by class", "Class", by_class(scores), by_class(other) if other else None),
        ],
        confusions=_confusions(videos, list(scores.per_class)),
        confusions_note="A true tube's answer is the most confident tube that overlaps it by 0.5. "
        "Only videos in the store count here.",
        mistakes=[_illustrated(mistake, tested.data, root) for mistake in _worst(videos)],
        mistakes_note="The most confident wrong tubes (pink), then true tubes (green) that nothing found. "
        "A tube is right if its overlap in time, multiplied by that in place, is at least 0.5. "
        "Frames count from 1, as in annotations.",
    )
    parts.write_report(path, report, root)
    return scores


def _if_annotated(root: Location | None) -> Location | None:
    """A folder of moved videos need not hold annotations: the run knows its own."""
    from tats.stad.annotations.truth import find_truth

    try:
        return root if find_truth(None, root) else None
    except TatsError:
        return None


def _as_scored(tested: Tested) -> _Videos:
    """Those in the store. Where the truth has only key frames, so have the tubes."""
    truth, found = tested.data.truth, tubes_by_video(tested.tubes)
    keyed = find_key_frames({video: truth.by_video[video] for video in truth.test_videos})

    def scored(tubes: list[Tube]) -> list[Tube]:
        kept = [(tube, keyed[tube.video].sampled(tube) if tube.video in keyed else tube) for tube in tubes]
        return [
            Tube(tube.video, tube.label, part.frames, part.boxes, np.array([tube.score])) for tube, part in kept if part
        ]

    return [(scored(truth.by_video[video]), scored(found[video])) for video in tested.data.clip_of]


def _confusions(videos: _Videos, labels: list[str]) -> parts.Confusions:
    answers = []
    for truths, found in videos:
        for truth in truths:
            near = [tube for tube in found if tube_iou(truth, tube) >= LEAST_OVERLAP]
            answers.append((truth.label, max(near, key=lambda tube: tube.score).label if near else None))
    columns = [*labels, *sorted({answer for _, answer in answers if answer} - set(labels))]
    counts = np.zeros((len(labels), len(columns) + 1))
    for label, answer in answers:
        counts[labels.index(label), columns.index(answer) if answer else -1] += 1
    return parts.confusions(counts, labels, [*columns, "(nothing)"])


def _worst(videos: _Videos) -> list[TubeMistake]:
    mistakes = [mistake for truths, found in videos for mistake in tube_mistakes(truths, found)]
    wrong = sorted((one for one in mistakes if one.found), key=lambda one: -one.tubes[-1].score)
    missed = [one for one in mistakes if not one.found]
    return [*wrong[: parts.MOST_MISTAKES - min(len(missed), _MISSED_PLACES)], *missed][: parts.MOST_MISTAKES]


def _illustrated(mistake: TubeMistake, data: Annotated, root: Location | None) -> parts.Mistake:
    """The pictures span both tubes, and each box is drawn only during its own."""
    video, truth, found = mistake.tubes[0].video, mistake.truth, mistake.found
    tubes = {kind: tube for kind, tube in (("truth", truth), ("found", found)) if tube}
    spans = [parts.Span(kind, tube.label, int(tube.frames[0]), int(tube.frames[-1])) for kind, tube in tubes.items()]
    own_size, count = data.size(video), data.frame_count(video)
    ends = np.clip([min(span.first for span in spans), max(span.last for span in spans)], 1, count)
    frames, size = (
        np.unique(np.linspace(ends[0], ends[1], _PICTURES).round().astype(int)),
        scaled(own_size, _PICTURE_PIXELS),
    )
    footage = video_frames(data.store, data.store.windows[data.clip_of[video]][0], (frames - 1).tolist(), size, root)
    blank = [np.full((*size[::-1], 3), 96, np.uint8)] * len(frames)
    factor = np.tile(np.divide(size, data.truth.sizes.get(video, own_size)), 2)
    pictures = {}
    for frame, rgb in zip(frames, footage or blank, strict=True):
        running = [span.kind for span in spans if span.first <= frame <= span.last]
        corners = {kind: np.sort(tubes[kind].at(frame[None]).reshape(2, 2), axis=0).ravel() for kind in running}
        pictures[int(frame)] = with_boxes(rgb, [(corners[kind] * factor, "", _COLOURS[kind]) for kind in running])
    overlap = ""
    if truth and found:
        time, place = overlaps(truth, found)
        overlap = f"; overlap {time:.2f} in time" + f" and {place:.2f} in place" * bool(time)
    details = [(f"Score {found.score:.2f}{overlap}.", "", "")] if found else []
    last = max(count, *(span.last for span in spans))
    return parts.Mistake(video, mistake.verdict, details, pictures, footage is not None, spans, last)

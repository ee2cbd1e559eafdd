"""The report of a detector's evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.durable import Location
from tats.pictures.drawing import PALETTE, with_boxes
from tats.pictures.footage import scaled, video_frames
from tats.stad.tubes.tube import Tube, tube_iou, tubes_by_video
from tats.viewer.reports import parts

if TYPE_CHECKING:
    from tats.stad.evaluation import DetectorScores, Tested

_KEY, _LEAST_OVERLAP = "video_map@0.5", 0.5


@dataclass(frozen=True)
class _Answer:
    truth: Tube
    found: Tube | None
    """The most confident tube that overlaps it enough."""


def report_detector(
    file: Location | None,
    store: Location | None = None,
    run: Location | None = None,
    *,
    baseline: Location | None = None,
    overwrite: bool = False,
    **options: Any,
) -> DetectorScores:
    """Evaluates as `evaluate_detector` does, and writes the page."""
    from tats.stad.evaluation import evaluate_detector, examine_detector
    from tats.train.runs.metrics import read_metrics

    path = parts.report_file(file, overwrite)
    tested = examine_detector(store, run, overwrite=overwrite, **options)
    same = {"truth": tested.truth, "split": tested.split, "device": options.get("device", "auto")}
    scores, other = tested.scores, evaluate_detector(store, baseline, **same) if baseline else None
    name, other_name, labels = Path(scores.run).name, Path(baseline or "").name, list(scores.per_class)
    answers = _answers(tested)
    columns = [*labels, *sorted({a.found.label for a in answers if a.found} - set(labels))]
    counts = np.zeros((len(labels), len(columns) + 1))
    for answer in answers:
        counts[labels.index(answer.truth.label), columns.index(answer.found.label) if answer.found else -1] += 1

    def by_class(of: DetectorScores | None) -> dict[str, float]:
        return {label: row[_KEY] for label, row in of.per_class.items()} if of else {}

    summary = (
        f"{scores.videos} test videos; {len(scores.missing_videos)} are not in the store, and "
        f"{len(scores.short_videos)} shorter than their annotation."
    )
    sections = {
        "Mean average precision": parts.per_class(
            scores.means, name, other.means if other else None, other_name, "Measure"
        ),
        "Training": parts.curves(read_metrics(Path(scores.run))),
        "Video-AP at 0.5 by class": parts.per_class(by_class(scores), name, by_class(other), other_name),
        "Confusions": parts.confusions(counts, labels, [*columns, "(nothing)"]),
        "The worst mistakes": parts.mistakes(_worst(tested, answers)),
    }
    parts.write_report(path, f"Detection: {name}", summary, sections)
    return scores


def _answers(tested: Tested) -> list[_Answer]:
    truth, found = tested.data.truth, tubes_by_video(tested.tubes)
    answers = []
    for tube in (tube for tube in truth.tubes if tube.video in truth.test_videos):
        near = [other for other in found[tube.video] if tube_iou(tube, other) >= _LEAST_OVERLAP]
        answers.append(_Answer(tube, max(near, key=lambda other: other.score, default=None)))
    return answers


def _worst(tested: Tested, answers: list[_Answer]) -> list[tuple[str, list[np.ndarray]]]:
    """The most confident of the wrong answers. Where nothing overlaps the truth, the video's best tube is shown."""
    data, found = tested.data, tubes_by_video(tested.tubes)
    wrong = [
        (answer, answer.found or max(found[answer.truth.video], key=lambda tube: tube.score, default=None))
        for answer in answers
        if answer.truth.video in data.clip_of and (answer.found is None or answer.found.label != answer.truth.label)
    ]
    entries = []
    for answer, shown in sorted(wrong, key=lambda entry: -entry[1].score if entry[1] else 0)[: parts.MOST_MISTAKES]:
        truth = answer.truth
        window = data.store.windows[data.clip_of[truth.video]][0]
        own_size = data.size(truth.video)
        size, last = scaled(own_size, 260), data.frame_count(truth.video)
        frames = np.linspace(truth.frames[0], min(truth.frames[-1], last), 3).round().astype(int).clip(max=last)
        blank = [np.full((*size[::-1], 3), 96, np.uint8)] * len(frames)
        factor = np.tile(np.divide(size, data.truth.sizes.get(truth.video, own_size)), 2)
        pictures = []
        for frame, rgb in zip(
            frames, video_frames(data.store, window, (frames - 1).tolist(), size) or blank, strict=True
        ):
            tubes = [(truth, PALETTE[3]), *([(shown, PALETTE[2])] if shown and frame in shown.frames else [])]
            pictures.append(with_boxes(rgb, [(tube.at(frame[None])[0] * factor, "", colour) for tube, colour in tubes]))
        said = f"{shown.label} {shown.score:.2f} (pink), overlap {tube_iou(truth, shown):.2f}" if shown else "nothing"
        entries.append((f"{truth.video}: {truth.label} (green); found {said}", pictures))
    return entries

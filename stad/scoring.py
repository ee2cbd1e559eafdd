"""Scores anyone's detections, as given, against a split's test videos."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from tats.errors import TatsError, some, suggestion
from tats.stad.average_precision import average_precision, frame_candidates, video_candidates
from tats.stad.box_table import read_tubes
from tats.stad.truth import Truth, read_truth
from tats.stad.tubes import Tube, video_name

_STRICT_THRESHOLDS = [percent / 100 for percent in range(50, 100, 5)]


@dataclass(frozen=True)
class Scores:
    means: dict[str, float]
    """In percent, by keys such as frame_map@0.5 and video_map@0.5:0.95."""
    per_class: dict[str, dict[str, float]]
    videos: int
    videos_without_detections: int
    """They count as missed."""
    tubes_outside_split: int
    """Detected in videos that are not for testing, and so left out."""
    classes_without_truth: list[str]
    """Left out of the means."""


def score(detections: str | os.PathLike[str], truth: str | os.PathLike[str], split: int = 1) -> Scores:
    """`detections` is a CSV with the columns video, frame, label, tube, score, x1, y1, x2, y2."""
    known = read_truth(Path(truth), split)
    tubes = [_named_as_in(known, tube, detections) for tube in read_tubes(Path(detections), scored=True)]
    require_test_boxes(known, truth, split)
    return score_tubes(tubes, known)


def require_test_boxes(truth: Truth, file: object, split: int) -> None:
    if not any(tube.video in truth.test_videos for tube in truth.tubes):
        raise TatsError(f"{file} has no boxes in the test videos of split {split}. Check the file.")


def score_tubes(detections: Sequence[Tube], truth: Truth, boxes: Sequence[Tube] | None = None) -> Scores:
    """`boxes` stand in for the tubes in frame-AP, where a detector's linking leaves some out."""
    tested = [tube for tube in detections if tube.video in truth.test_videos]
    per_class = {}
    for label in truth.labels:
        if real := [tube for tube in truth.tubes if tube.label == label and tube.video in truth.test_videos]:
            per_class[label] = _class_scores(_of(label, tested), _of(label, boxes or tested), real)
    keys = next(iter(per_class.values()))
    return Scores(
        means={key: fmean(scores[key] for scores in per_class.values()) for key in keys},
        per_class=per_class,
        videos=len(truth.test_videos),
        videos_without_detections=len(truth.test_videos - {tube.video for tube in tested}),
        tubes_outside_split=len(detections) - len(tested),
        classes_without_truth=[label for label in truth.labels if label not in per_class],
    )


def _of(label: str, tubes: Sequence[Tube]) -> list[Tube]:
    return [tube for tube in tubes if tube.label == label]


def _class_scores(detections: Sequence[Tube], unlinked: Sequence[Tube], truth: Sequence[Tube]) -> dict[str, float]:
    boxes, box_count = frame_candidates(unlinked, truth), sum(len(tube.frames) for tube in truth)
    tubes = video_candidates(detections, truth)
    return {
        **{f"frame_map@{iou}": average_precision(boxes, box_count, iou) for iou in (0.5, 0.75)},
        **{f"video_map@{iou}": average_precision(tubes, len(truth), iou) for iou in (0.2, 0.5, 0.75)},
        "video_map@0.5:0.95": fmean(average_precision(tubes, len(truth), iou) for iou in _STRICT_THRESHOLDS),
    }


def _named_as_in(truth: Truth, tube: Tube, file: object) -> Tube:
    """A name that matches nothing would only lower the score, so it is an error."""
    video = tube.video if tube.video in truth.videos else video_name(tube.video)
    if video not in truth.videos:
        raise TatsError(
            f"{file} has the video {tube.video!r}, and the ground truth, with ids such as "
            f"{some(sorted(truth.videos)[:2])}, does not.{suggestion(video, truth.videos) or ' Use the same ids.'}"
        )
    labels = (
        [tube.label]
        if tube.label in truth.labels
        else [n for n in truth.labels if n.casefold() == tube.label.casefold()]
    )
    if len(labels) != 1:
        raise TatsError(
            f"{file} has the label {tube.label!r}; use the ground truth's: {some(truth.labels)}."
            f"{suggestion(tube.label, truth.labels)}"
        )
    return replace(tube, video=video, label=labels[0])

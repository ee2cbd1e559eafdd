"""Scores anyone's detections, as given, against a split's test videos."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import fmean

from tats.errors import TatsError, some, suggestion
from tats.runtime.durable import Location
from tats.runtime.names import Names
from tats.stad.annotations.ava import is_ava
from tats.stad.annotations.filmed import Films, any_film, films_in_folder
from tats.stad.annotations.truth import Split, Truth, read_truth, read_tubes
from tats.stad.metrics.average_precision import ClassRankings
from tats.stad.metrics.key_frames import find_key_frames
from tats.stad.tubes.tube import Tube, video_name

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
    key_frame_videos: int
    """Annotated only every few frames, and scored on those."""
    unscored_val_videos: int


def score(detections: Location, truth: Location, split: Split = 1, root: Location | None = None) -> Scores:
    """`detections` is a table with the columns video, frame, label, tube, score, x1, y1, x2, y2; or CVAT's or AVA's.

    The videos in `root` are needed where only one of the two files is AVA's.
    """
    films = (
        films_in_folder(Path(root)) if root else any_film if is_ava(Path(truth)) and is_ava(Path(detections)) else None
    )
    known = read_truth(Path(truth), split, films)
    require_test_boxes(known, truth, split)
    return score_tubes(_named_as_in(known, Path(detections), films), known)


def require_test_boxes(truth: Truth, file: object, split: Split) -> None:
    if not any(tube.video in truth.test_videos for tube in truth.tubes):
        raise TatsError(f"{file} has no boxes in the test videos of split {split}. Check the file.")


def score_tubes(detections: Iterable[Tube], truth: Truth, boxes: Iterable[Tube] | None = None) -> Scores:
    """`boxes` stand in for the tubes in frame-AP, where a detector's linking leaves some out."""
    keyed = find_key_frames({video: truth.by_video[video] for video in truth.test_videos})
    real = [tube for tube in truth.tubes if tube.video in truth.test_videos]
    real = [(tube.video in keyed and keyed[tube.video].sampled(tube)) or tube for tube in real]
    by_label = {label: [tube for tube in real if tube.label == label] for label in truth.labels}
    rankings = {label: ClassRankings(tubes) for label, tubes in by_label.items() if tubes}

    def add_boxes(tube: Tube) -> None:
        if scored := keyed[tube.video].own_boxes(tube) if tube.video in keyed else tube:
            rankings[tube.label].add_boxes(scored)

    detected, outside = set(), 0
    for tube in detections:
        if tube.video not in truth.test_videos:
            outside += 1
            continue
        detected.add(tube.video)
        if tube.label in rankings:
            if scored := keyed[tube.video].sampled(tube) if tube.video in keyed else tube:
                rankings[tube.label].add_tube(scored, tube.score)
            if boxes is None:
                add_boxes(tube)
    for tube in boxes or ():
        if tube.video in truth.test_videos and tube.label in rankings:
            add_boxes(tube)
    per_class = {label: _class_scores(ranked) for label, ranked in rankings.items()}
    return Scores(
        means={key: fmean(scores[key] for scores in per_class.values()) for key in next(iter(per_class.values()))},
        per_class=per_class,
        videos=len(truth.test_videos),
        videos_without_detections=len(truth.test_videos - detected),
        tubes_outside_split=outside,
        classes_without_truth=[label for label in truth.labels if label not in per_class],
        key_frame_videos=len(keyed),
        unscored_val_videos=len(truth.val_videos - truth.test_videos),
    )


def _class_scores(ranked: ClassRankings) -> dict[str, float]:
    return {
        **{f"frame_map@{iou}": ranked.boxes.average_precision(iou) for iou in (0.5, 0.75)},
        **{f"video_map@{iou}": ranked.tubes.average_precision(iou) for iou in (0.2, 0.5, 0.75)},
        "video_map@0.5:0.95": fmean(map(ranked.tubes.average_precision, _STRICT_THRESHOLDS)),
    }


def _named_as_in(truth: Truth, file: Path, films: Films | None) -> Iterator[Tube]:
    """A name that matches nothing would only lower the score, so it is an error."""
    videos, labels = Names(truth.videos), Names(truth.labels)
    for tube in read_tubes(file, films, scored=True):
        if not (video := videos.find(tube.video) or videos.find(video_name(tube.video))):
            hint = suggestion(video_name(tube.video), truth.videos) or " Use the same ids."
            raise TatsError(
                f"{file} has the video {tube.video!r}, and the ground truth, with ids such as "
                f"{some(sorted(truth.videos)[:2])}, does not.{hint}"
            )
        if not (label := labels.find(tube.label)):
            raise TatsError(
                f"{file} has the label {tube.label!r}; use the ground truth's: {some(truth.labels)}."
                f"{suggestion(tube.label, truth.labels)}"
            )
        yield replace(tube, video=video, label=label)

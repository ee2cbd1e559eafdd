"""Frame and video average precision for one class, by the ACT protocol."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tats.stad.tubes import Tube, box_iou, tube_iou, tubes_by_video


@dataclass(frozen=True)
class Candidate:
    """A detection, and its overlap with each ground truth in the same place: a frame, or a video."""

    score: float
    place: Hashable
    overlaps: Sequence[float]


def average_precision(candidates: Sequence[Candidate], truth_count: int, threshold: float) -> float:
    """In percent. Trapezoids from precision 1 at recall 0, with no envelope; equal scores keep their order."""
    used = set()
    hits = []
    for candidate in sorted(candidates, key=lambda candidate: -candidate.score):
        free = [number for number in range(len(candidate.overlaps)) if (candidate.place, number) not in used]
        best = max(free, key=candidate.overlaps.__getitem__, default=None)
        hits.append(best is not None and candidate.overlaps[best] >= threshold)
        if hits[-1]:
            used.add((candidate.place, best))
    found = np.cumsum([0, *hits])
    precision = np.append(1, found[1:] / np.arange(1, len(found)))
    return 100 * float(np.trapezoid(precision, found / truth_count))


def frame_candidates(detections: Sequence[Tube], truth: Sequence[Tube]) -> list[Candidate]:
    """A box on a frame with no action has no overlaps, and so is a false positive."""
    by_video = tubes_by_video(truth)
    candidates = []
    for tube in detections:
        overlaps: dict[int, list[float]] = defaultdict(list)
        for other in by_video[tube.video]:
            frames, here, there = np.intersect1d(tube.frames, other.frames, assume_unique=True, return_indices=True)
            for frame, overlap in zip(
                frames.tolist(), box_iou(tube.boxes[here], other.boxes[there]).tolist(), strict=True
            ):
                overlaps[frame].append(overlap)
        for frame, score in zip(tube.frames.tolist(), _scores(tube).tolist(), strict=True):
            candidates.append(Candidate(score, (tube.video, frame), overlaps[frame]))
    return candidates


def video_candidates(detections: Sequence[Tube], truth: Sequence[Tube]) -> list[Candidate]:
    by_video = tubes_by_video(truth)
    return [
        Candidate(tube.score, tube.video, [tube_iou(tube, other) for other in by_video[tube.video]])
        for tube in detections
    ]


def _scores(tube: Tube) -> np.ndarray:
    return np.ones(len(tube.frames)) if tube.scores is None else tube.scores

"""Frame and video average precision for one class, by the ACT protocol."""

from array import array
from collections.abc import Sequence

import numpy as np

from tats.stad.tubes.tube import Tube, box_iou, tube_iou, tubes_by_video

LEAST_THRESHOLD = 0.2


class Ranking:
    """Detections' scores, and those of their overlaps with the ground truth that could count."""

    def __init__(self, truth_count: int) -> None:
        self._truth_count, self._scores = truth_count, array("d")
        self._pairs, self._overlaps = array("q"), array("d")

    def add_overlaps(self, detections: np.ndarray, truths: np.ndarray, overlaps: np.ndarray) -> None:
        """`detections` count from the first that has no score yet."""
        near = overlaps >= LEAST_THRESHOLD
        self._pairs.extend(np.column_stack([detections[near] + len(self._scores), truths[near]]).ravel().tolist())
        self._overlaps.extend(overlaps[near].tolist())

    def add_scores(self, scores: Sequence[float]) -> None:
        self._scores.extend(scores)

    def average_precision(self, threshold: float) -> float:
        """In percent. Trapezoids from precision 1 at recall 0, with no envelope; equal scores keep their order."""
        ranks = np.argsort(np.argsort(-np.asarray(self._scores), kind="stable"))
        overlaps = np.asarray(self._overlaps)
        detections, truths = np.asarray(self._pairs).reshape(-1, 2)[overlaps >= threshold].T
        order = np.lexsort((-overlaps[overlaps >= threshold], ranks[detections]))
        hits, used = np.zeros(len(ranks), bool), np.zeros(self._truth_count, bool)
        for rank, truth in zip(ranks[detections[order]], truths[order], strict=True):
            if not hits[rank] and not used[truth]:
                hits[rank] = used[truth] = True
        found = np.append(0, np.cumsum(hits))
        precision = np.append(1, found[1:] / np.arange(1, len(found)))
        return 100 * float(np.trapezoid(precision, found / self._truth_count))


class ClassRankings:
    """Of boxes and of tubes. Detections are added one at a time, and only their numbers are kept."""

    def __init__(self, truth: Sequence[Tube]) -> None:
        self._by_video = tubes_by_video(truth)
        first_boxes = np.cumsum([0, *(len(tube.frames) for tube in truth)]).tolist()
        self._places = {tube: (number, first_boxes[number]) for number, tube in enumerate(truth)}
        self.boxes, self.tubes = Ranking(first_boxes[-1]), Ranking(len(truth))

    def _meeting(self, tube: Tube) -> list[Tube]:
        first, last = tube.frames[0], tube.frames[-1]
        return [one for one in self._by_video.get(tube.video, ()) if one.frames[0] <= last and one.frames[-1] >= first]

    def add_boxes(self, tube: Tube) -> None:
        """A box on a frame with no action has no overlaps, and so is a false positive."""
        for other in self._meeting(tube):
            there = np.searchsorted(other.frames, tube.frames).clip(max=len(other.frames) - 1)
            here = np.flatnonzero(other.frames[there] == tube.frames)
            overlaps = box_iou(tube.boxes[here], other.boxes[there[here]])
            self.boxes.add_overlaps(here, self._places[other][1] + there[here], overlaps)
        self.boxes.add_scores([1.0] * len(tube.frames) if tube.scores is None else tube.scores.tolist())

    def add_tube(self, tube: Tube, score: float) -> None:
        if others := self._meeting(tube):
            overlaps = np.array([tube_iou(tube, other, least=LEAST_THRESHOLD) for other in others])
            truths = np.array([self._places[other][0] for other in others])
            self.tubes.add_overlaps(np.zeros_like(truths), truths, overlaps)
        self.tubes.add_scores([score])

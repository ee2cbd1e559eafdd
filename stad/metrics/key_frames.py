"""Ground truth that gives only every few frames, as CVAT's key frames and AVA do, is scored on those frames alone."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median_low

import numpy as np

from tats.stad.tubes.tube import Tube


class KeyFrames:
    """The frames of one video at which the truth is known.

    They are the annotated ones, and, where no tube runs, others as far apart as those. So boxes outside an action
    count against a detector at the rate at which boxes inside it count for it.
    """

    def __init__(self, truth: Sequence[Tube], stride: int) -> None:
        self._annotated, self._stride = np.unique(np.concatenate([tube.frames for tube in truth])), stride
        self._spans = [(tube.frames[0], tube.frames[-1]) for tube in truth]

    def between(self, first: int, last: int) -> np.ndarray:
        empty = np.arange(first + (self._annotated[0] - first) % self._stride, last + 1, self._stride)
        for start, end in self._spans:
            empty = empty[(empty <= start - self._stride) | (empty >= end + self._stride)]
        return np.union1d(empty, self._annotated[(self._annotated >= first) & (self._annotated <= last)])

    def sampled(self, tube: Tube) -> Tube | None:
        """The tube at each of them that it spans."""
        frames = self.between(tube.frames[0], tube.frames[-1])
        return Tube(tube.video, tube.label, frames, tube.at(frames)) if len(frames) else None

    def own_boxes(self, tube: Tube) -> Tube | None:
        """Those of its boxes that lie on one."""
        if not (kept := np.isin(tube.frames, self.between(tube.frames[0], tube.frames[-1]))).any():
            return None
        scores = None if tube.scores is None else tube.scores[kept]
        return replace(tube, frames=tube.frames[kept], boxes=tube.boxes[kept], scores=scores)


def find_key_frames(by_video: Mapping[str, Sequence[Tube]]) -> dict[str, KeyFrames]:
    """For each video whose tubes usually skip frames. One whose tubes are single boxes is taken to be as the others."""
    steps = {
        video: [step for tube in tubes for step in np.diff(tube.frames).tolist()] for video, tubes in by_video.items()
    }
    strides = {video: median_low(some) for video, some in steps.items() if some}
    usual = median_low(strides.values()) if strides else 1
    return {
        video: KeyFrames(tubes, stride)
        for video, tubes in by_video.items()
        if tubes and (stride := strides.get(video, usual)) > 1
    }

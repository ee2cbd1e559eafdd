"""Writes a video again with its tubes drawn."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tats.extract.video.opening import open_video
from tats.pictures.drawing import class_colour, with_boxes
from tats.pictures.files import encode_video, mean_rate
from tats.stad.tubes.tube import Tube


def render_tubes(file: Path, source: str, tubes: Sequence[Tube]) -> None:
    """At the video's mean frame rate, with no sound."""
    video, labels = open_video(source), sorted({tube.label for tube in tubes})
    seconds, boxes = video.expected_seconds(), defaultdict(list)
    for tube in tubes:
        colour = class_colour(labels.index(tube.label))
        for frame, corners in zip(tube.frames.tolist(), tube.boxes.tolist(), strict=True):
            boxes[frame].append((corners, f"{tube.actor or ''} {tube.label} {tube.score:.2f}", colour))

    def frames() -> Iterator[np.ndarray]:
        for number, frame in enumerate(video.frames(), 1):
            yield with_boxes(frame.rgb(), boxes[number])

    encode_video(file, frames(), mean_rate(seconds))

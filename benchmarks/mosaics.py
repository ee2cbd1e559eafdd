"""Composed videos with several people, whose true tubes are known: JHMDB's test clips side by side.

Each has two to four clips at different scales and starting times. About one in three is of a class that the examples
do not show, and its actor is a bystander. Other people in a clip are not annotated, and count as false where labelled.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from tats.benchmarks.suite import JHMDB_TEST
from tats.extract.video.opening import open_video
from tats.pictures.files import add_video
from tats.sources.exchange.tables import write_rows
from tats.stad.annotations.truth import Truth, read_truth
from tats.stad.tubes.tube import Tube

_CELL, _LATEST_START, _FPS = (320, 240), 25, 30


@dataclass(frozen=True)
class Mosaics:
    videos: list[Path]
    truth: Truth
    """Of the known classes. A video's name is its file's stem."""
    bystanders: list[Tube]


def compose(jhmdb: Path, folder: Path, count: int) -> Mosaics:
    source, rng = read_truth(jhmdb / "JHMDB-GT.pkl"), np.random.default_rng(0)
    tested = [source.by_video[video][0] for video in sorted(source.test_videos)]
    known, unknown = ([tube for tube in tested if (tube.label in JHMDB_TEST) == kind] for kind in (True, False))
    known, unknown = ([some[place] for place in rng.permutation(len(some))] for some in (known, unknown))
    videos, tubes = [], []
    for number in range(count):
        clips = [known.pop(), *((unknown if rng.random() < 0.5 else known).pop() for _ in range(1 + number % 3))]
        canvas = np.full((_LATEST_START + 41, 2 * _CELL[1], 2 * _CELL[0], 3), 114, np.uint8)
        last = 0
        for tube, cell in zip(clips, rng.permutation(4), strict=False):
            scale, start = rng.uniform(0.7, 1), int(rng.integers(_LATEST_START))
            width, height = (round(side * scale) for side in _CELL)
            left, top = np.array(divmod(cell, 2)) * _CELL + rng.integers(np.subtract(_CELL, (width, height)) + 1)
            frames = [frame.rgb((width, height)) for frame in open_video(str(jhmdb / f"{tube.video}.avi")).frames()]
            shown = min(len(frames), len(tube.frames))
            canvas[start : start + shown, top : top + height, left : left + width] = frames[:shown]
            boxes = tube.boxes[:shown] * scale + (left, top, left, top)
            tubes.append(replace(tube, video=str(number), frames=tube.frames[:shown] + start, boxes=boxes))
            last = max(last, start + shown)
        videos.append(folder / f"{number}.mp4")
        add_video(videos[-1], canvas[:last], _FPS)
    names, acting = {video.stem for video in videos}, [tube for tube in tubes if tube.label in JHMDB_TEST]
    bystanders = [tube for tube in tubes if tube.label not in JHMDB_TEST]
    return Mosaics(videos, Truth(list(JHMDB_TEST), names, set(), names, acting), bystanders)


def write_examples(jhmdb: Path, file: Path, shots: int, seed: int) -> Path:
    """A list of training clips of each known class."""
    videos, rng = sorted(read_truth(jhmdb / "JHMDB-GT.pkl").train_videos), np.random.default_rng(seed)
    pools = {label: [video for video in videos if video.startswith(f"{label}/")] for label in JHMDB_TEST}
    rows = [
        (f"{jhmdb.absolute() / video}.avi", label)
        for label, pool in pools.items()
        for video in rng.permutation(pool)[:shots]
    ]
    write_rows(file, ".csv", [("path", "label"), *rows])
    return file

"""Composed videos with several people, whose true tubes are known: JHMDB's test clips side by side.

Each has two to four clips at different scales and starting times. About one in three is of a class that the examples
do not show, and its actor is a bystander. Other people in a clip are not annotated, and count as false where labelled.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.data.suite import JHMDB_TEST
from tats.extract.video.frame import resized
from tats.extract.video.opening import open_video
from tats.pictures.files import add_video
from tats.sources.exchange.tables import write_rows
from tats.stad.annotations.truth import Truth, read_truth
from tats.stad.tubes.tube import Tube

_CELL, _LATEST_START, _CROSSING_FRAMES, _FPS = (320, 240), 25, 90, 30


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


def crossings(jhmdb: Path, folder: Path, count: int) -> Mosaics:
    """In each video two upright actors are cut out and slid past each other, one hiding the other on the way."""
    source, rng = read_truth(jhmdb / "JHMDB-GT.pkl"), np.random.default_rng(0)
    tubes = [source.by_video[video][0] for video in sorted(source.test_videos)]
    upright = [
        one for one in tubes if one.label in ("golf", "walk", "shoot_bow", "swing_baseball") and _tallness(one) > 1.8
    ]
    videos, truth, frames = [], [], np.arange(_CROSSING_FRAMES)
    for number, pair in enumerate(rng.permutation(len(upright))[: 2 * count].reshape(-1, 2)):
        canvas = np.full((len(frames), _CELL[1], 2 * _CELL[0], 3), 114, np.uint8)
        for tube, way in zip((upright[place] for place in pair), (1, -1), strict=True):
            seen, height = (
                [frame.rgb() for frame in open_video(str(jhmdb / f"{tube.video}.avi")).frames()],
                rng.integers(150, 200),
            )
            shown, boxes = min(len(seen), len(tube.frames)) - 1, []
            for frame, there_and_back in zip(frames, shown - np.abs(frames % (2 * shown) - shown), strict=True):
                x1, y1, x2, y2 = tube.boxes[there_and_back].round().astype(int).clip(0)
                width = round(height * (x2 - x1 + 1) / (y2 - y1 + 1))
                left = _CELL[0] + round(way * 200 * (2 * frame / frames[-1] - 1)) - width // 2
                cut = resized(
                    np.ascontiguousarray(seen[there_and_back][y1 : y2 + 1, x1 : x2 + 1]), (width, int(height))
                )
                canvas[frame, 20 : 20 + height, max(0, left) : left + width] = cut[
                    :, max(0, -left) : canvas.shape[2] - left
                ]
                boxes.append((left, 20, left + width - 1, 19 + height))
            truth.append(Tube(str(number), tube.label, frames + 1, np.array(boxes)))
        videos.append(folder / f"{number}.mp4")
        add_video(videos[-1], canvas, _FPS)
    return Mosaics(videos, Truth([], set(), set(), set(), []), truth)


def _tallness(tube: Tube) -> float:
    width, height = (tube.boxes[:, 2:] - tube.boxes[:, :2]).mean(axis=0)
    return float(height / width)

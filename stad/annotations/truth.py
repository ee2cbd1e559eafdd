"""Ground-truth tubes from the ACT pickle, Singh's pyannot.pkl, a table of boxes, CVAT or AVA."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError, require_choice, require_range
from tats.runtime.durable import Location
from tats.sources.clips import SPLITS
from tats.stad.annotations.ava import is_ava, read_ava
from tats.stad.annotations.box_table import BoxTable
from tats.stad.annotations.cvat import read_cvat
from tats.stad.annotations.filmed import Films
from tats.stad.annotations.pickles import load_pickle
from tats.stad.tubes.tube import Tube, tubes_by_video, video_name

_USUAL_NAMES = ("JHMDB-GT.pkl", "UCF101v2-GT.pkl", "pyannot.pkl", "boxes.csv", "boxes.xlsx")
_UCF_SIZE = (320, 240)
Split = int | str
"""A split's number, counted from 1; or val, for those videos of a table."""


@dataclass(frozen=True)
class Truth:
    labels: list[str]
    videos: set[str]
    """Every video of the data set, as class/clip with no extension."""
    train_videos: set[str]
    test_videos: set[str]
    """In a CSV with no `split` column, every video is in both."""
    tubes: list[Tube]
    sizes: dict[str, tuple[int, int]] = field(default_factory=dict)
    """The (width, height) that a video's boxes are for, where the file says."""
    val_videos: set[str] = field(default_factory=set)
    """Never trained on. They are the test videos when asked for, and where there are no others."""

    @cached_property
    def by_video(self) -> dict[str, list[Tube]]:
        return tubes_by_video(self.tubes)


def find_truth(file: Location | None, root: Location | None) -> Path:
    if file:
        return Path(file)
    for name in _USUAL_NAMES if root else ():
        if (path := Path(str(root), name)).is_file():
            return path
    where = f"{root} has none of {', '.join(_USUAL_NAMES)}. " if root else ""
    raise TatsError(f"{where}Name the annotations with --truth: JHMDB-GT.pkl, pyannot.pkl or a CSV of boxes.")


def read_truth(file: Path, split: Split = 1, films: Films | None = None) -> Truth:
    """AVA's boxes need the `films`."""
    if not file.is_file():
        raise TatsError(f"{file} does not exist. Name JHMDB-GT.pkl, pyannot.pkl or a CSV of boxes with --truth.")
    if file.suffix.lower() not in (".pkl", ".pickle"):
        require_choice("--split", str(split), ("1", "test", "val"))
        return _from_table(file, films, val=split == "val")
    if not str(split).isdecimal():
        raise TatsError(f"--split is {split!r}; {file} has numbered splits, so give 1 or higher.")
    split = int(split)
    data = load_pickle(file)
    try:
        return _from_act(data, split) if "gttubes" in data else _from_pyannot(data, file, split)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise TatsError(f"{file} is laid out as neither JHMDB-GT.pkl nor pyannot.pkl ({error!r}).") from error


def read_tubes(file: Path, films: Films | None, *, scored: bool) -> Iterable[Tube]:
    """From our own table, CVAT's XML or AVA's CSV."""
    if file.suffix.lower() == ".xml" and file.is_file():
        return [tube if scored else replace(tube, scores=None) for tube in read_cvat(file)]
    if not is_ava(file):
        return BoxTable(file, scored=scored)
    if films is None:
        raise TatsError(
            f"{file} has AVA's fractions and seconds, which need the videos. Name their folder with --root."
        )
    return read_ava(file, films, scored=scored)


def _from_table(file: Path, films: Films | None, *, val: bool) -> Truth:
    table = read_tubes(file, films, scored=False)
    if not (tubes := [replace(tube, video=video_name(tube.video)) for tube in table]):
        raise TatsError(f"{file} has no boxes, or none in these videos. Add a row for each box of each frame.")
    splits = table.splits if isinstance(table, BoxTable) else {}
    labels, videos = sorted({tube.label for tube in tubes}), {tube.video for tube in tubes}
    if not splits and not val:
        return Truth(labels, videos, videos, set(videos), tubes)
    train, held_out, test = ({video_name(name) for name, its in splits.items() if its == split} for split in SPLITS)
    return Truth(labels, videos, train, held_out if val or not test else test, tubes, val_videos=held_out)


def _from_act(data: dict[str, Any], split: int) -> Truth:
    require_range("--split", split, 1, len(data["test_videos"]))
    labels, tubes = list(data["labels"]), []
    for video, by_class in data["gttubes"].items():
        for number, arrays in by_class.items():
            for rows in (np.asarray(array, float) for array in arrays):
                tubes.append(Tube(video, labels[number], rows[:, 0].astype(int), rows[:, 1:5]))
    test_videos = set(data["test_videos"][split - 1])
    train_videos = (
        set(data["train_videos"][split - 1]) if "train_videos" in data else set(data["gttubes"]) - test_videos
    )
    sizes = {video: (int(width), int(height)) for video, (height, width) in data.get("resolution", {}).items()}
    return Truth(labels, test_videos | set(data["gttubes"]), train_videos, test_videos, tubes, sizes)


def _from_pyannot(data: dict[str, Any], file: Path, split: int) -> Truth:
    require_range("--split", split, 1, 1)
    names = {int(entry["label"]): video.partition("/")[0] for video, entry in data.items()}
    tubes = []
    for video, entry in data.items():
        for note in entry["annotations"]:
            # Cast first: most are uint8, in which x + w wraps. x and y count from 1, and the first frame from 0.
            x, y, width, height = np.asarray(note["boxes"], float).T
            frames = int(note["sf"]) + 1 + np.arange(len(x))
            boxes = np.column_stack([x, y, x + width, y + height]) - 1
            tubes.append(Tube(video, names[int(note["label"])], frames, boxes))
    test_list = file.with_name("testlist01.txt")
    if not test_list.is_file():
        raise TatsError(f"{file} does not say which videos are for testing. Put testlist01.txt beside it.")
    listed = {line.removesuffix(".avi") for line in test_list.read_text(encoding="utf-8-sig").split()}
    labels, videos = [names[number] for number in sorted(names)], set(data)
    return Truth(labels, videos, videos - listed, videos & listed, tubes, dict.fromkeys(videos, _UCF_SIZE))

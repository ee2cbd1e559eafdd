"""Ground-truth tubes from the ACT pickle, Singh's pyannot.pkl, or a CSV of boxes."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import TatsError, require_range
from tats.stad.box_table import read_splits, read_tubes
from tats.stad.pickles import load_pickle
from tats.stad.tubes import Tube, tubes_by_video, video_name
from tats.store.layout import Location

_USUAL_NAMES = ("JHMDB-GT.pkl", "UCF101v2-GT.pkl", "pyannot.pkl", "boxes.csv")
_UCF_SIZE = (320, 240)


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


def read_truth(file: Path, split: int = 1) -> Truth:
    if not file.is_file():
        raise TatsError(f"{file} does not exist. Name JHMDB-GT.pkl, pyannot.pkl or a CSV of boxes with --truth.")
    if file.suffix.lower() not in (".pkl", ".pickle"):
        require_range("--split", split, 1, 1)
        return _from_table(file)
    data = load_pickle(file)
    try:
        return _from_act(data, split) if "gttubes" in data else _from_pyannot(data, file, split)
    except (KeyError, IndexError, TypeError, ValueError, AttributeError) as error:
        raise TatsError(f"{file} is laid out as neither JHMDB-GT.pkl nor pyannot.pkl ({error!r}).") from error


def _from_table(file: Path) -> Truth:
    tubes = [replace(tube, video=video_name(tube.video)) for tube in read_tubes(file, scored=False)]
    if not tubes:
        raise TatsError(f"{file} has no boxes. Add a row for each box of each frame.")
    spellings: dict[str, str] = {}
    for label in (tube.label for tube in tubes):
        if (other := spellings.setdefault(label.casefold(), label)) != label:
            raise TatsError(
                f"{file} has the labels {other!r} and {label!r}, which would be two classes. Use one spelling."
            )
    videos, splits = {tube.video for tube in tubes}, read_splits(file)
    train, test = ({video for video in videos if splits.get(video, split) == split} for split in ("train", "test"))
    return Truth(sorted({tube.label for tube in tubes}), videos, train, test, tubes)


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

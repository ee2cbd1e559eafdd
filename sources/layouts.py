"""Matches each benchmark's entries with the files as people download them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tats.errors import TatsError
from tats.sources.clips import SPLITS, ClipSource

Classes = Mapping[str, list[str]]
Listed = Sequence[tuple[str, str]]
"""(label, the video's name in the benchmark's list)."""
Matches = list[tuple[str, ClipSource | None]]
"""(label, the file), with None for a video that is missing."""
_UCF_NAME = re.compile(r"v_([A-Za-z]+)_(g\d\d)_c\d\d")


def stem(clip: ClipSource) -> str:
    return clip.id.rpartition("/")[2].partition(".")[0]


def _match(clips: Sequence[ClipSource], listed: Listed, key: Callable[[str], str]) -> Matches:
    """Of several files for one video, a repaired one wins, then the original .webm, then the first."""
    ranked = sorted(clips, key=lambda clip: ("replacement" not in clip.id, not clip.id.endswith(".webm"), clip.id))
    found = {key(stem(clip)): clip for clip in reversed(ranked)}
    return [(label, found.get(key(name))) for label, name in listed]


def ssv2(clips: Sequence[ClipSource], listed: Listed) -> Matches:
    return _match(clips, listed, key=str)


def kinetics(clips: Sequence[ClipSource], listed: Listed) -> Matches:
    # Copies differ in what follows the 11 characters of the YouTube id.
    return _match(clips, listed, key=lambda name: name[:11])


def ssv2_labels(root: Path, classes: Classes) -> Listed | None:
    """SSv2-Full from the data set's own label files: its train videos for train, its validation for the rest."""
    folders = (
        root,
        root / "labels",
        root / "annotations",
        root.absolute().parent,
        root.absolute().parent / "labels",
    )
    listed = []
    for official, splits in (("train", SPLITS[:1]), ("validation", SPLITS[1:])):
        names = (f"something-something-v2-{official}.json", f"{official}.json")
        file = next((folder / name for folder in folders for name in names if (folder / name).is_file()), None)
        if file is None:
            return None
        wanted = {label for split in splits for label in classes[split]}
        try:
            entries = [(re.sub(r"[][]", "", row["template"]), str(row["id"])) for row in json.loads(file.read_bytes())]
        except (ValueError, KeyError, TypeError) as error:
            raise TatsError(f"{file} is not SSv2's list of id and template. Download it again.") from error
        listed += [entry for entry in entries if entry[0] in wanted]
    return listed


def footage_of(video: str) -> str | None:
    """What UCF101 and HMDB51 clips that were cut from one video share, from class/name."""
    label, _, name = video.rpartition("/")
    ucf = _UCF_NAME.match(name)
    return f"{label}_{ucf[2]}" if ucf else name.rpartition(f"_{label}_")[0] or None


def by_class_folder(clips: Sequence[ClipSource], classes: Classes) -> Matches:
    """UCF101 and HMDB51. The folder names the class: UCF101 spells one differently in its file names."""
    labels = {label.casefold(): label for split in SPLITS for label in classes[split]}
    found: dict[tuple[str, str], ClipSource] = {}
    for clip in sorted(clips, key=lambda clip: not clip.id.lower().endswith(".avi")):
        *folders, name = clip.id.split("/")
        ucf = _UCF_NAME.match(name)
        candidates = [*folders[-1:], *([ucf[1]] if ucf else [])]
        if label := next((labels[text.casefold()] for text in candidates if text.casefold() in labels), None):
            group = footage_of(f"{label}/{name}")
            found.setdefault((label, re.sub(r"\.\w{3,4}$", "", name)), replace(clip, group=group))
    return [(label, clip) for (label, _), clip in found.items()]


def finegym(clips: Sequence[ClipSource], lists: Path) -> Matches:
    """Gym99's element lists, with lines of `clip label`, name the clips that the user has cut."""
    files = sorted({*lists.glob("gym99_*element*.txt"), *lists.glob("*/gym99_*element*.txt")})
    if not files:
        raise TatsError(f"{lists} has no gym99_*element*.txt. Put FineGym's lists there, or name theirs with --lists.")
    label_of = {}
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
            if (entry := re.fullmatch(r"\s*(\S+)\s+(\d\d?)\s*", line)) and int(entry[2]) < 99:
                label_of[entry[1]] = str(int(entry[2]))
            elif line.strip():
                raise TatsError(f"{file}, line {number}: expected a clip and a label from 0 to 98, not {line!r}.")
    matches = _match(clips, [(label, name) for name, label in label_of.items()], key=str)
    return [(label, clip and replace(clip, group=stem(clip)[:11])) for label, clip in matches]

"""Matches each benchmark's entries with the files as people download them."""

import json
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from tats.errors import TatsError
from tats.sources.clips import SPLITS, ClipSource
from tats.sources.formats import is_video_name
from tats.sources.origins import source_video

Classes = Mapping[str, list[str]]
Listed = Sequence[tuple[str, str]]
"""(label, the video's name in the benchmark's list)."""
Matches = list[tuple[str, ClipSource | None]]
"""(label, the file), with None for a video that is missing."""
_GYM_LISTS = ("gym99_*element*.txt", "gym99_*_org.txt")
"""As FineGym and as MMAction2 name them."""
_UCF_NAME = re.compile(r"v_([A-Za-z]+)_g\d\d_c\d\d")


def stem(clip: ClipSource) -> str:
    return clip.id.rpartition("/")[2].partition(".")[0]


def _rank(clip: ClipSource, original: str) -> tuple[bool, bool, str]:
    return not clip.id.lower().endswith(original), not is_video_name(clip.id), clip.id


def _match(clips: Sequence[ClipSource], listed: Listed, key: Callable[[str], str]) -> Matches:
    """Of several files for one video, a repaired one wins, then the original .webm, then any video over its frames."""
    ranked = sorted(clips, key=lambda clip: ("replacement" not in clip.id, *_rank(clip, ".webm")))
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


def by_class_folder(clips: Sequence[ClipSource], classes: Classes) -> Matches:
    """UCF101 and HMDB51. The folder names the class: UCF101 spells one differently in its file names."""
    labels = {label.casefold(): label for split in SPLITS for label in classes[split]}
    found: dict[tuple[str, str], ClipSource] = {}
    for clip in sorted(clips, key=lambda clip: _rank(clip, ".avi")):
        *folders, name = clip.id.split("/")
        ucf = _UCF_NAME.match(name)
        candidates = [*folders[-1:], *([ucf[1]] if ucf else [])]
        if label := next((labels[text.casefold()] for text in candidates if text.casefold() in labels), None):
            group = source_video(label, name)
            found.setdefault((label, re.sub(r"\.\w{3,4}$", "", name)), replace(clip, group=group))
    return [(label, clip) for (label, _), clip in found.items()]


def finegym(clips: Sequence[ClipSource], lists: Path) -> Matches:
    """Gym99's element lists, with lines of `clip label`, name the clips that the user has cut."""
    files = sorted({file for name in _GYM_LISTS for folder in ("", "*/") for file in lists.glob(folder + name)})
    if not files:
        raise TatsError(
            f"{lists} has no {' or '.join(_GYM_LISTS)}. Put FineGym's lists there, or name theirs with --lists."
        )
    label_of = {}
    for file in files:
        for number, line in enumerate(file.read_text(encoding="utf-8-sig", errors="replace").splitlines(), 1):
            if (entry := re.fullmatch(r"\s*(\S+)\s+(\d\d?)\s*", line)) and int(entry[2]) < 99:
                label_of[entry[1]] = str(int(entry[2]))
            elif line.strip():
                raise TatsError(f"{file}, line {number}: expected a clip and a label from 0 to 98, not {line!r}.")
    matches = _match(clips, [(label, name) for name, label in label_of.items()], key=str)
    return [(label, clip and replace(clip, group=stem(clip)[:11])) for label, clip in matches]

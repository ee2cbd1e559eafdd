"""CVAT for video 1.1. Its frames count from 0, and a box ends on its last pixel's far edge."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from tats.errors import TatsError
from tats.runtime.progress import plain
from tats.sources.records import read_xml
from tats.stad.annotations.box_table import MOST_FRAMES
from tats.stad.tubes.tube import Filmed, Tube

_CORNERS, _FAR_EDGES = ("xtl", "ytl", "xbr", "ybr"), np.array([0, 0, 1, 1])


def read_cvat(file: Path) -> list[Tube]:
    """A track's class is its attribute `action`, or else its label. It is cut where that changes, or it is outside."""
    try:
        root = ElementTree.fromstring(read_xml(file))
        tubes = list(_tubes(root, file))
    except (ElementTree.ParseError, KeyError, ValueError) as error:
        raise TatsError(f"{file} is damaged, or not CVAT's ({error}). Export it as CVAT for video 1.1.") from error
    if not tubes and root.find("image") is not None:
        raise TatsError(f"{file} has single images, and no tracks. Export it as CVAT for video 1.1.")
    return tubes


def _tubes(root: ElementTree.Element, file: Path) -> Iterator[Tube]:
    # A project's frames are numbered through all its tasks.
    tasks, before = {}, 0
    for task in root.iterfind("meta//task"):
        tasks[task.findtext("id")] = task.findtext("source") or task.findtext("name") or file.stem, before
        before += int(task.findtext("size") or 0)
    only = next(iter(tasks.values()), (root.findtext("meta//source") or file.stem, 0))
    for track in root.iterfind("track"):
        video, before = tasks[track.attrib["task_id"]] if len(tasks) > 1 else only
        boxes = sorted(track.iterfind("box"), key=lambda box: int(box.attrib["frame"]))
        for label, run in groupby(boxes, partial(_action, track=track)):
            rows = np.array([[float(box.attrib[name]) for name in ("frame", *_CORNERS)] + [_score(box)] for box in run])
            frames = rows[:, 0].astype(int) + 1 - before
            if not np.isfinite(rows).all() or frames[0] < 1 or frames[-1] > MOST_FRAMES or not np.diff(frames).all():
                raise ValueError(f"the frames or boxes of track {track.get('id')}")
            if label:
                corners = np.maximum(rows[:, 1:5] - _FAR_EDGES, np.tile(rows[:, 1:3], 2))
                yield Tube(video, label, frames, corners, rows[:, 5])


def _action(box: ElementTree.Element, track: ElementTree.Element) -> str | None:
    action = box.findtext("attribute[@name='action']", track.attrib["label"]).strip()
    return None if box.get("outside") == "1" or action in ("none", "__undefined__") else action


def _score(box: ElementTree.Element) -> float:
    return float(box.findtext("attribute[@name='score']") or 1)


def tubes_as_cvat(tubes: Sequence[Tube], videos: Sequence[Filmed]) -> bytes:
    """For one video. Each tube is a track, with its actor as the group."""
    (video,), root = videos, ElementTree.Element("annotations")

    def add(parent: ElementTree.Element, **texts: object) -> None:
        for tag, text in texts.items():
            ElementTree.SubElement(parent, tag).text = plain(str(text))

    add(root, version="1.1")
    task = ElementTree.SubElement(ElementTree.SubElement(root, "meta"), "task")
    add(task, name=video.name, size=len(video.seconds), mode="interpolation", source=video.name)
    add(ElementTree.SubElement(task, "original_size"), width=video.size[0], height=video.size[1])
    labels = ElementTree.SubElement(task, "labels")
    for name in sorted({tube.label for tube in tubes}):
        add(ElementTree.SubElement(labels, "label"), name=name)
    for number, tube in enumerate(tubes):
        names = {"id": str(number), "label": plain(tube.label), "source": "auto", "group_id": str(tube.actor or 0)}
        track = ElementTree.SubElement(root, "track", names)
        rows = [(*row, 0) for row in zip(tube.frames, tube.boxes, tube.scores, strict=True)]  # type: ignore[arg-type]
        # A track lasts until a box says that it is outside.
        rows += [(tube.frames[-1] + 1, *rows[-1][1:3], 1)] * int(tube.frames[-1] < len(video.seconds))
        for frame, corners, score, outside in rows:
            places = {name: f"{value:.2f}" for name, value in zip(_CORNERS, corners + _FAR_EDGES, strict=True)}
            flags = {"frame": str(frame - 1), "outside": str(outside), "occluded": "0", "keyframe": "1"}
            box = ElementTree.SubElement(track, "box", flags | places)
            ElementTree.SubElement(box, "attribute", name="score").text = f"{score:.4f}"
    ElementTree.indent(root)
    return bytes(ElementTree.tostring(root, "utf-8", xml_declaration=True))

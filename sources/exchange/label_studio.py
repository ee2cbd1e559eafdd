"""Label Studio's tasks with TimelineLabels. Frames count from 1, and a range includes both its ends.

An export does not say at what rate the project counted frames. It is the task's `fps`, or else the video's own.
"""

import json
import os
import re
from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import parse_qs, unquote, urlsplit

from tats.errors import TatsError, VideoError
from tats.sources.exchange.marks import Event, Format, Locate, Target, interval
from tats.sources.exchange.tables import json_records
from tats.sources.formats import frame_rate, is_video_name

_KIND = "timelinelabels"
_UPLOAD_PREFIX = re.compile(r"[0-9a-f]{8}-")


def _read(file: Path, locate: Locate) -> Iterator[Event] | None:
    tasks = json_records(file)
    return _events(file, tasks, locate) if tasks and "start" not in tasks[0] else None


def _events(file: Path, tasks: Sequence[dict[str, Any]], locate: Locate) -> Iterator[Event]:
    rate_of = cache(frame_rate)
    for task in tasks:
        data = task.get("data", task)  # JSON-MIN has no such level.
        if regions := _regions(task):
            video = _video(data, locate)
            try:
                fps = float(data.get("fps") or data.get("frameRate") or rate_of(video))
            except VideoError as error:
                raise TatsError(
                    f"{file} counts the frames of {video}, but {error}. Name its folder with --root."
                ) from error
            for region in regions:
                for frames in region["ranges"]:
                    seconds = interval((frames["start"] - 1) / fps, frames["end"] / fps)
                    yield from (Event(video, str(label), *seconds) for label in region.get(_KIND, ()))


def _regions(task: dict[str, Any]) -> list[dict[str, Any]]:
    """Of the latest annotation, or where there is none, of the latest prediction."""
    if "data" not in task:
        return [one for value in task.values() if isinstance(value, list) for one in value if _KIND in one]
    answers = [one for one in task.get("annotations", ()) if not one.get("was_cancelled")] or task.get(
        "predictions", ()
    )
    results = [one["result"] for one in answers if isinstance(one, dict)]  # An export may list predictions by id.
    return [result["value"] for result in (results[-1] if results else ()) if result.get("type") == _KIND]


def _video(data: dict[str, Any], locate: Locate) -> str:
    texts = [value for value in data.values() if isinstance(value, str)]
    written = data.get("video") or [text for text in texts if is_video_name(text)][0]  # noqa: RUF015
    url = urlsplit(written)
    path = parse_qs(url.query).get("d", [unquote(url.path)])[0]
    paths = [locate(one) for one in (written, path, _UPLOAD_PREFIX.sub("", os.path.basename(path), count=1))]
    return next(filter(os.path.exists, paths), paths[1])


def _write(file: Path, events: Sequence[Event], target: Target) -> None:
    tasks = []
    for video in target.videos:
        fps, own = frame_rate(video), [event for event in events if event.video == video]
        task: dict[str, Any] = {"data": {"video": target.name(video), "fps": fps}}
        for key, checked in (("annotations", True), ("predictions", False)):
            if results := [_result(one, n, fps) for n, one in enumerate(own) if bool(one.checked) == checked]:
                task[key] = [{"result": results} | ({} if checked else {"model_version": "tats"})]
        tasks.append(task)
    file.write_text(json.dumps(tasks, indent=1) + "\n")


def _result(event: Event, number: int, fps: float) -> dict[str, Any]:
    first = round(event.start * fps) + 1
    value = {"ranges": [{"start": first, "end": max(first, round(event.end * fps))}], _KIND: [event.label]}
    names = {"id": f"tats{number}", "from_name": "videoLabels", "to_name": "video", "type": _KIND}
    return names | {"value": value} | ({} if event.score is None else {"score": event.score})


LABEL_STUDIO = Format((".json",), _write, _read)

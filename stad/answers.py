"""What `detect` finds, and the files that it writes."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from tats.errors import TatsError, require_choice
from tats.runtime.durable import Location
from tats.runtime.outputs import claim_output
from tats.sources.exchange import FORMATS, Event, claim_each, claim_event_files
from tats.stad.annotations.ava import LABEL_MAP, tubes_as_ava
from tats.stad.annotations.box_table import tubes_as_csv
from tats.stad.annotations.cvat import tubes_as_cvat
from tats.stad.tubes.rendering import render_tubes
from tats.stad.tubes.tube import Filmed, Tube


@dataclass(frozen=True)
class Detection:
    video: str
    label: str
    score: float
    start: float
    end: float
    """The times of its first and last frame, in seconds."""
    first_frame: int
    """Counted from 1."""
    boxes: list[list[float]]
    """x1, y1, x2, y2 in pixels of the upright frame, for each frame from the first."""
    scores: list[float]
    actor: int | None = None
    """Equal for one person's tubes in a video. The paper's detector tells nobody apart."""

    @classmethod
    def of(cls, tube: Tube) -> "Detection":
        assert tube.seconds is not None and tube.scores is not None
        start, end = tube.seconds[[0, -1]].round(3).tolist()
        boxes, scores = tube.boxes.round(1).tolist(), tube.scores.round(4).tolist()
        return cls(
            tube.video, tube.label, round(tube.score, 4), start, end, int(tube.frames[0]), boxes, scores, tube.actor
        )

    def event(self) -> Event:
        """It lasts until its last frame stops showing."""
        frame_seconds = (self.end - self.start) / (len(self.boxes) - 1) if len(self.boxes) > 1 else 0.04
        return Event(
            self.video, self.label, self.start, round(self.end + frame_seconds, 3), self.score, actor=self.actor
        )


@dataclass(frozen=True)
class Detections:
    tubes: list[Detection]
    failed: list[dict[str, str]]
    """Each has `video` and `error`."""
    written: list[str]
    threshold: float = 0
    """The score below which an actor does "none of these"."""


class DetectionFiles:
    """Refuses before any work. `guards` are those of `claim_output`."""

    def __init__(
        self,
        paths: Mapping[str, str],
        output: Location | None,
        events: Location | None,
        render: Location | None,
        format_name: str | None,
        **guards: Any,
    ) -> None:
        self._paths, names, self._ava = paths, list(paths), format_name == "ava"
        if format_name:
            require_choice("--format", format_name, ["ava", *FORMATS])
            if not (output if self._ava else events):
                raise TatsError(
                    f"--format {format_name} needs {'--output' if self._ava else '--events'}, the file to write."
                )
        suffixes, apart = [".csv"] if self._ava else [".csv", ".json", ".xml"], str(output).lower().endswith(".xml")
        self._boxes = claim_each("--output", output, suffixes, names, apart=apart, **guards) if output else []
        maps = (one.path.with_suffix(LABEL_MAP) for one, _ in self._boxes if self._ava)
        self._maps = [claim_output("--output's label map", path, [LABEL_MAP], **guards) for path in maps]
        self._events = (
            claim_event_files(events, None if self._ava else format_name, names, "--events", **guards)
            if events
            else None
        )
        self._films = claim_each("--render", render, [".mp4"], names, apart=True, **guards) if render else []
        claimed = [one.path.resolve() for one, _ in (*self._boxes, *(self._events.outputs if self._events else ()))]
        if len(set(claimed)) < len(claimed):
            raise TatsError(f"--output and --events are both {output}. Name two files.")

    def write(
        self, found: Detections, tubes: Sequence[Tube], read: Mapping[str, Filmed], labels: Sequence[str]
    ) -> None:
        """Adds to what is `written`. Leaves alone a file none of whose videos could be `read`."""
        for number, (file, names) in enumerate(self._boxes):
            if videos := [read[name] for name in names if name in read]:
                own = [tube for tube in tubes if tube.video in names]
                found.written.append(str(file.path))
                if self._ava:
                    rows, label_map = tubes_as_ava(own, videos, labels)
                    file.write(rows)
                    self._maps[number].write(label_map)
                elif file.suffix == ".json":
                    record = asdict(found) | {"tubes": [asdict(one) for one in found.tubes if one.video in names]}
                    file.write(json.dumps(record).encode())
                else:
                    file.write(tubes_as_cvat(own, videos) if file.suffix == ".xml" else tubes_as_csv(own))
        if self._events:
            found.written.extend(self._events.write([one.event() for one in found.tubes], list(read)))
        for film, (name,) in self._films:
            if name in read:
                with film.writing() as partial:
                    render_tubes(partial, self._paths[name], [tube for tube in tubes if tube.video == name])
                found.written.append(str(film.path))

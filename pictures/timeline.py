"""Writes a recording again with its events' labels, and a timeline below the picture."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from tats.extract.moments.pacing import with_times
from tats.extract.video.opening import open_video
from tats.pictures.drawing import class_colour, with_caption
from tats.pictures.files import encode_video, mean_rate
from tats.sources.exchange import Event

_LEAST_WIDTH, _MOST_WIDTH = 480, 1280
_SPAN_SECONDS = 60
"""Of a second strip around the present, where the recording is much longer."""


def _strip(events: Sequence[Event], classes: Sequence[str], seconds: np.ndarray) -> np.ndarray:
    """uint8 [len(seconds), 3]."""
    colours = np.array([*(class_colour(classes.index(event.label)) for event in events), (48, 48, 48)], np.uint8)
    return np.asarray(colours[_going_on(events, seconds)])


def _going_on(events: Sequence[Event], seconds: np.ndarray) -> np.ndarray:
    """An event's number, or -1. They are in order."""
    started = np.searchsorted([event.start for event in events], seconds, side="right") - 1
    return np.where(seconds < np.array([*(event.end for event in events), 0])[started], started, -1)


def render_events(file: Path, source: str, events: Sequence[Event], classes: Sequence[str], seconds: float) -> None:
    """At the video's mean frame rate, with no sound."""
    video = open_video(source)
    fps = mean_rate(video.expected_seconds())

    def frames() -> Iterator[np.ndarray]:
        for number, (frame, now) in enumerate(with_times(video.frames())):
            if not number:
                height, width = frame.rgb().shape[:2]
                size = (shown := min(max(width, _LEAST_WIDTH), _MOST_WIDTH), max(2, round(height * shown / width)))
                across, rows = (np.arange(shown) + 0.5) / shown, max(12, shown // 40)
                whole = _strip(events, classes, across * seconds)
            rgb, strips = frame.rgb(size), [(whole, now / seconds)]
            if seconds > 3 * _SPAN_SECONDS:
                strips.insert(0, (_strip(events, classes, now + (across - 0.5) * _SPAN_SECONDS), 0.5))
            if (place := int(_going_on(events, np.array([now]))[0])) >= 0:
                event = events[place]
                rgb = with_caption(rgb, f"{event.label} {event.score:.2f}", class_colour(classes.index(event.label)))
            parts = [rgb]
            for colours, cursor in strips:
                band = colours[None].repeat(rows, axis=0)
                band[:2], band[:, max(0, int(cursor * shown) - 1) : int(cursor * shown) + 1] = 0, 255
                parts.append(band)
            yield np.concatenate(parts)

    encode_video(file, frames(), fps)

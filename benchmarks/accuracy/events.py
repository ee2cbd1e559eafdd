"""How well events are found: by time and by event, whole and live. The label `other` is not scored."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import groupby
from pathlib import Path

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.predict import Event, Recognizer, predict
from tats.predict.fitting import ExampleSet, describing_for
from tats.predict.timeline.live import LiveDecoder
from tats.predict.timeline.moments import joined, taken
from tats.sources import read_source

UNSCORED = "other"
_STEP_SECONDS, _BLURRED_SECONDS, _LEAST_OVERLAP = 0.25, 0.5, 0.25


def read_events(file: Path) -> list[Event]:
    clips = read_source(file).clips
    return [Event(clip.path, str(clip.label), clip.start_seconds or 0, clip.end_seconds or 0) for clip in clips]


def _labels_at(events: Sequence[Event], video: str, seconds: np.ndarray) -> np.ndarray:
    labels = np.full(len(seconds), "", object)
    for event in (event for event in events if event.video == video):
        labels[(seconds >= event.start) & (seconds < event.end)] = event.label
    return labels


def time_f1(found: Sequence[Event], truth: Sequence[Event], left_out: Sequence[Event] = ()) -> float:
    """The mean of the classes' F1, up to each recording's last mark and away from its true boundaries."""
    right, total = Counter[str](), Counter[str]()
    for video in {event.video for event in truth}:
        bounds = np.array([(event.start, event.end) for event in truth if event.video == video]).ravel()
        seconds = np.arange(0, bounds.max(), _STEP_SECONDS)
        seconds = seconds[np.abs(seconds[:, None] - bounds).min(axis=1) >= _BLURRED_SECONDS]
        true, said, skipped = (_labels_at(events, video, seconds) for events in (truth, found, left_out))
        scored = (true != UNSCORED) & (skipped == "")
        right.update(true[scored & (true == said)])
        total.update([*true[scored], *said[scored]])
    classes = {event.label for event in truth} - {UNSCORED}
    return 100 * float(np.mean([2 * right[label] / total[label] for label in classes if total[label]]))


def overlap(first: Event, second: Event) -> float:
    """In seconds."""
    return max(0, min(first.end, second.end) - max(first.start, second.start)) * (first.video == second.video)


def event_f1(found: Sequence[Event], truth: Sequence[Event]) -> float:
    unused = [event for event in truth if event.label != UNSCORED]
    unscored, right, total = [event for event in truth if event.label == UNSCORED], 0, len(unused)
    for event in found:
        shares = [
            (other.label == event.label)
            * overlap(event, other)
            / (max(event.end, other.end) - min(event.start, other.start))
            for other in unused
        ]
        if hit := max(shares, default=0) >= _LEAST_OVERLAP:
            del unused[int(np.argmax(shares))]
        right += hit
        total += hit or 2 * sum(overlap(event, other) for other in unscored) <= event.end - event.start
    return 200 * right / total


def _from_windows(videos: Sequence[str], marks: Path) -> Iterator[Event]:
    """4 s every 2 s, with each window's label given to its middle."""
    windows = predict(videos, marks, window=4, stride=2, progress=True)
    for (video, label), group in groupby(windows, lambda one: (one.video, one.label)):
        run = list(group)
        yield Event(video, str(label), (run[0].start or 0) + 1, (run[-1].end or 0) - 1)


def event_accuracy(marks: Path, truth_file: Path, *, windows: bool) -> Iterator[tuple[str, str]]:
    truth = read_events(truth_file)
    videos = sorted({event.video for event in truth})
    recognizer = Recognizer(ExampleSet.read(marks).for_events(progress=True))
    whole, live, delays = [event for video in videos for event in recognizer.events(video, progress=True)], [], []
    with closing(describing_for(recognizer.knowledge)) as describing:
        for video in videos:
            recording, decoder = describing(video), LiveDecoder(recognizer.scorer, video)
            moments = joined(list(recording.parts()))
            for number in range(recording.count):
                live += (told := decoder.push(taken(moments, slice(number, number + 1))))
                delays += [(number + 1) / MOMENTS_A_SECOND - event.end for event in told]
            live += decoder.finish(recording.extent.seconds)
    ways = {"events": whole, "watch": live} | ({"windows": list(_from_windows(videos, marks))} if windows else {})
    for name, found in ways.items():
        yield name, f"{time_f1(found, truth):.1f} / {event_f1(found, truth):.1f}"
    yield "watch against events, event F1", f"{event_f1(live, whole):.1f}"
    yield (
        "watch's delay: median, and within 2 s",
        f"{np.median(delays):.2f} s, {100 * np.mean(np.array(delays) < 2):.0f}%",
    )

"""A review's results as files: the events in each exchange format, and the recogniser."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from tats.errors import TatsError
from tats.predict.examples import named_apart
from tats.predict.fitting import ExampleSet
from tats.predict.knowledge import as_bytes
from tats.predict.timeline.marks import NONE
from tats.sources import Source
from tats.sources.exchange import FORMATS, Event
from tats.sources.exchange.marks import Target
from tats.viewer.review.recordings import Recording
from tats.viewer.review.session import Review

KINDS = {f"{name}{suffix}": (one, suffix) for name, one in FORMATS.items() for suffix in one.suffixes}


def events_in(review: Review, recording: Recording, *, suggested: bool) -> list[Event]:
    """Rejections are no events."""
    checked = [
        Event(mark.video, mark.label, mark.start, min(mark.end, round(recording.seconds, 3)), checked=True)
        for mark in review.marks_in(recording)
        if mark.label != NONE
    ]
    return sorted([*checked, *(review.suggestions_in(recording) if suggested else ())], key=lambda one: one.start)


def export_events(review: Review, kind: str, shown: Recording, *, suggested: bool) -> tuple[str, bytes]:
    """A file's name and contents. A format that holds one recording gets the one that is `shown`."""
    chosen, suffix = KINDS[kind]
    recordings = [shown] if chosen.one_recording else [one for one in review.recordings if one.seconds]
    if suggested:
        _require_measured(review, recordings, "Wait, or export only what you have checked.")
    name = (Path(shown.path).stem if chosen.one_recording else "events") + suffix
    events = [event for recording in recordings for event in events_in(review, recording, suggested=suggested)]
    with tempfile.TemporaryDirectory() as folder:
        target = Target(Path(shown.path).with_name(name), [recording.path for recording in recordings])
        chosen.write(file := Path(folder, name), events, target)
        return name, file.read_bytes()


def export_recognizer(review: Review) -> tuple[str, bytes]:
    """It finds events as the review does. To label clips too, each mark is extracted as `fit` would."""
    marked = {mark.video for mark in review.marks}
    _require_measured(review, [one for one in review.recordings if one.path in marked], "Wait until it is.")
    known = review.learner.knowledge
    if not (clips := named_apart(review.clip_of(mark) for mark in review.marks if mark.label != NONE)):
        raise TatsError("A recogniser needs marks. Mark an event first.")
    example_set = ExampleSet(replace(known, texts=None), Source(str(review.table), tuple(clips)), None)
    return "recognizer.tats", as_bytes(example_set.for_clips(progress=False))


def _require_measured(review: Review, recordings: Sequence[Recording], remedy: str) -> None:
    if waiting := [recording.name for recording in recordings if not recording.finished]:
        raise TatsError(f"{waiting[0]} is not read to its end yet. {remedy}")
    if review.learner.reading_examples:
        raise TatsError(f"The examples are not all read yet. {remedy}")
    review.learner.wait()

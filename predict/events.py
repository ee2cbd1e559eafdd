"""`events`: from a few marks to a table for whole recordings."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import astuple, dataclass, fields
from typing import Any

from tats.errors import TatsError, VideoError, require_range
from tats.predict.examples import Examples
from tats.predict.fitting import ExampleSet, describing_for
from tats.predict.labelling import loaded
from tats.predict.recognizer import Recognizer
from tats.predict.videos import recording_paths
from tats.runtime.durable import Location
from tats.runtime.outputs import claim_output
from tats.runtime.progress import note
from tats.sources.clips import printable
from tats.sources.exchange import Event, claim_each, claim_event_files
from tats.sources.exchange.tables import TABLES, write_rows


@dataclass(frozen=True)
class Total:
    video: str
    label: str
    count: int
    total_seconds: float
    latency_seconds: float | None
    """Until the first such event starts."""


@dataclass(frozen=True)
class Events:
    events: list[Event]
    totals: list[Total]
    """For each recording and class."""
    failed: list[dict[str, str]]
    """Each has `video` and `error`."""
    written: list[str]
    threshold: float | None
    """How far a moment's motion may be from a class's marks before that counts against the class."""


def totals_of(events: Sequence[Event], videos: Sequence[str], classes: Sequence[str]) -> list[Total]:
    own = defaultdict(list)
    for event in events:
        own[event.video, event.label].append(event)
    return [
        Total(
            video,
            label,
            len(some := own[video, label]),
            round(sum(event.end - event.start for event in some), 3),
            min((event.start for event in some), default=None),
        )
        for video in videos
        for label in classes
    ]


def find_events(
    recordings: Location | Sequence[Location],
    examples: Examples | None = None,
    *,
    model: Location | Recognizer | None = None,
    classes: str | Sequence[str] | None = None,
    root: Location | None = None,
    min_score: float = 0,
    output: Location | None = None,
    format: str | None = None,
    summary: Location | None = None,
    render: Location | None = None,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Events:
    """`output` takes the events, `summary` the totals, and `render` a video with the events drawn.

    With {name} in it, `output` or `render` is a file for each recording. `options` are backbone and device.
    """
    require_range("--min-score", min_score, 0, 1)
    if format and not output:
        raise TatsError("--format needs --output, the file to write.")
    paths = recording_paths(recordings, progress=progress)
    recognizer = loaded(model, [examples, classes], **options) if model else None
    example_set = None if model else ExampleSet.read(examples, classes, root=root, progress=progress, **options)
    guards: dict[str, Any] = {
        "overwrite": overwrite,
        "inputs": [*paths.values(), *(example_set.files if example_set else ())],
    }
    tables = claim_event_files(output, format, [*paths], **guards) if output else None
    overview = claim_output("--summary", summary, TABLES, **guards) if summary else None
    films = claim_each("--render", render, [".mp4"], [*paths], apart=True, **guards) if render else []
    if overview and tables and any(one.path.resolve() == overview.path.resolve() for one, _ in tables.outputs):
        raise TatsError(f"--output and --summary are both {summary}. Name two files.")
    if example_set:
        recognizer = Recognizer(example_set.for_events(progress=progress))
    assert recognizer

    events, failed, lengths = [], [], {}
    with closing(describing_for(recognizer.knowledge, progress=progress)) as describing:
        scorer = recognizer.scorer
        for name, path in paths.items():
            try:
                recording = describing(path)
            except VideoError as error:
                failed.append({"video": name, "error": printable(str(error))})
                continue
            note(f"{name} is damaged: {recording.extent.loss}.", show=progress and bool(recording.extent.loss))
            lengths[name] = recording.extent.seconds
            found = scorer.events(name, scorer.whole(recording), lengths[name])
            events += [event for event in found if (event.score or 0) >= min_score]

    totals, written = totals_of(events, [*lengths], scorer.classes), tables.write(events, [*lengths]) if tables else []
    if overview and lengths:
        with overview.writing() as file:
            write_rows(file, overview.suffix, [[field.name for field in fields(Total)], *map(astuple, totals)])
        written.append(str(overview.path))
    for film, name in ((film, names[0]) for film, names in films if names[0] in lengths):
        from tats.pictures.timeline import render_events

        with film.writing() as file:
            render_events(
                file, paths[name], [one for one in events if one.video == name], scorer.classes, lengths[name]
            )
        written.append(str(film.path))
    return Events(events, totals, failed, written, round(scorer.marks.familiarity.limit, 2) if scorer.marks else None)

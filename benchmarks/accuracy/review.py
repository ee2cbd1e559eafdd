"""What the review page's questions gain over random ones, and how quickly it answers on an hour of video."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from itertools import cycle, pairwise
from pathlib import Path
from threading import Thread
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

import click
import numpy as np

from benchmarks.accuracy.events import UNSCORED, read_events, time_f1
from tats.commands.text.lines import table
from tats.predict import Event
from tats.predict.timeline.marks import NONE
from tats.viewer.review import review_server
from tats.viewer.review.asking import Question
from tats.viewer.review.exports import events_in
from tats.viewer.review.marks import Mark, uncovered
from tats.viewer.review.session import Review


@dataclass(frozen=True)
class Sitting:
    before: list[Event]
    after: list[Event]
    asked: list[Question]
    estimate: float | None
    """The accuracy that the page shows at the end."""


def answer(question: Question, truth: Sequence[Event]) -> Iterator[Mark]:
    """What the truth says within the stretch, and nothing of what lies outside it."""
    own = [event for event in truth if event.video == question.video and event.label != UNSCORED]
    inside = {at for event in own for at in (event.start, event.end) if question.start + 0.1 < at < question.end - 0.1}
    for start, end in pairwise(sorted({question.start, *inside, question.end})):
        label = next((event.label for event in own if event.start <= (start + end) / 2 < event.end), NONE)
        yield Mark(question.video, start, end, label, part=True)


def random_question(review: Review, seconds: float, random: np.random.Generator) -> Question:
    """Any unmarked stretch of that length is as likely as another."""
    starts = [
        (recording.path, start)
        for recording in review.recordings
        for first, last in uncovered(0, recording.seconds, review.marks_in(recording))
        for start in np.arange(np.ceil(first), last - seconds + 1e-6).tolist()
    ]
    video, start = starts[random.integers(len(starts))]
    return Question(video, start, start + seconds)


def until_measured(review: Review) -> None:
    while not all(recording.finished for recording in review.recordings) and not review.learner.problem:
        time.sleep(0.02)
    review.learner.tell()
    review.learner.wait()


def _sit(
    truth: Sequence[Event],
    first: Sequence[Event],
    count: int,
    ask: Callable[[Review, int], Question | None],
    **options: Any,
) -> Sitting:
    videos = sorted({event.video for event in truth})
    with tempfile.TemporaryDirectory() as folder, closing(Review(videos, keep=folder, **options)) as review:
        recordings, asked = {recording.path: recording for recording in review.recordings}, list[Question]()

        def found() -> list[Event]:
            until_measured(review)
            return [event for one in review.recordings for event in events_in(review, one, suggested=True)]

        for event in first:
            review.add_class(event.label)
            review.edit(recordings[event.video], Mark(event.video, event.start, event.end, event.label))
        before = found()
        while len(asked) < count and (question := ask(review, len(asked))):
            asked.append(question)
            for mark in answer(question, truth):
                review.edit(recordings[mark.video], mark)
        return Sitting(before, found(), asked, review.learner.accuracy)


def question_gains(truth: Sequence[Event], seed: int, count: int, draws: int = 1, **options: Any) -> dict[str, float]:
    """Time F1 from one random true event of each class, and after each kind of question, where neither asked."""
    random = np.random.default_rng(seed)
    by_class = (
        [one for one in truth if one.label == label] for label in sorted({one.label for one in truth} - {UNSCORED})
    )
    first = [events[random.integers(len(events))] for events in by_class]
    chosen = _sit(truth, first, count, lambda review, _: review.question(), **options)
    lengths = [question.end - question.start for question in chosen.asked]
    rows = []
    for _ in range(draws):
        blind = _sit(truth, first, len(lengths), lambda one, n: random_question(one, lengths[n], random), **options)
        seen = [*first, *(Event(one.video, "asked", one.start, one.end) for one in (*chosen.asked, *blind.asked))]
        rows.append([time_f1(found, truth, seen) for found in (chosen.before, blind.after, chosen.after)])
    scores = dict(zip(("start", "random", "next"), np.mean(rows, axis=0).tolist(), strict=True))
    return scores | {"seconds": sum(lengths), "estimate": 100 * (chosen.estimate or np.nan)}


def answer_seconds(recording: Path, marks: Path, turns: int) -> dict[str, list[float]]:
    """Through the server, as the page asks. Drawing is not included."""
    times: dict[str, list[float]] = {"refresh": [], "jump": [], "next": []}
    with tempfile.TemporaryDirectory() as folder, review_server(recording, marks, keep=folder) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        until_measured(server.review)
        opener, random = build_opener(ProxyHandler({})), np.random.default_rng(0)

        def ask(name: str, body: object = None) -> Any:
            data = None if body is None else json.dumps(body).encode()
            with opener.open(Request(server.url() + name, data, {"Content-Type": "application/json"})) as reply:
                return json.load(reply)

        state = ask("state/0")
        for _, named in zip(range(turns), cycle(state["classes"])):
            wrong, began = state["suggestions"][random.integers(len(state["suggestions"]))], time.perf_counter()
            state = ask("edit/0", {"new": wrong | {"label": named["name"]}})
            while state["behind"]:
                time.sleep(0.04)
                state = ask(f"state/0?news={state['news']}") or state
            times["refresh"].append(-began + (began := time.perf_counter()))
            seconds = random.uniform(0, state["seconds"])
            while not ask(f"frame/0?at={seconds}")["exact"]:
                pass
            times["jump"].append(-began + (began := time.perf_counter()))
            ask("question/0", {"skipped": []})
            times["next"].append(time.perf_counter() - began)
        server.shutdown()
    return times


_PATH = click.Path(exists=True, path_type=Path)


@click.group()
def review() -> None:
    """The review page's questions and speed."""


@review.command()
@click.argument("truth", type=_PATH)
@click.option("--seeds", default=10)
@click.option("--questions", "count", default=30)
@click.option("--draws", default=5, help="Sets of random questions for each seed. One is mostly luck.")
def questions(truth: Path, seeds: int, count: int, draws: int) -> None:
    """A simulated user answers from TRUTH."""
    rows = [question_gains(read_events(truth), seed, count, draws) for seed in range(seeds)]
    start, blind, chosen, seconds, estimate = np.array([list(row.values()) for row in rows]).T
    error = np.std(chosen - blind) / max(1, seeds - 1) ** 0.5
    figures = {
        "time F1 from one mark a class": f"{start.mean():.1f}",
        "gain from random questions": f"{(blind - start).mean():.1f}",
        "gain from Next's": f"{(chosen - start).mean():.1f}",
        "ratio": f"{(chosen - start).mean() / (blind - start).mean():.2f}",
        "difference, with its standard error": f"{(chosen - blind).mean():.1f} ± {error:.1f}",
        "seconds asked": f"{seconds.mean():.0f}",
        "the page's estimate of accuracy": f"{estimate.mean():.1f}",
    }
    click.echo("\n".join(table(list(figures.items()))))


@review.command()
@click.argument("recording", type=_PATH)
@click.argument("marks", type=_PATH)
@click.option("--turns", default=20)
def speed(recording: Path, marks: Path, turns: int) -> None:
    """Seconds for a correction, a jump and a question: the median and the longest."""
    times = answer_seconds(recording, marks, turns)
    click.echo("\n".join(table([(name, f"{np.median(some):.2f} / {max(some):.2f}") for name, some in times.items()])))

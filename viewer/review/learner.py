"""Keeps the suggestions up to date. One thread measures the recordings, and another learns from the marks."""

import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import replace
from functools import lru_cache
from itertools import groupby
from time import monotonic

from tats.errors import TatsError
from tats.predict.examples import Example
from tats.predict.fitting import describing_for, scorer_for, with_texts
from tats.predict.knowledge import Knowledge
from tats.predict.timeline.excerpts import Excerpt
from tats.predict.timeline.marks import NONE, marked_excerpts
from tats.predict.timeline.moments import Described
from tats.predict.timeline.scoring import MomentScorer
from tats.sources import ClipSource
from tats.viewer.review.marks import Mark
from tats.viewer.review.recordings import Recording
from tats.viewer.review.suggesting import Findings, taught

_LEAST_PAUSE_SECONDS, _PAUSE_SHARE = 1, 5
"""While recordings are measured, learning from more of them takes at most a fifth of the time."""


class _Stopped(Exception):
    pass


def _in_memory(recording: Described) -> Described:
    """About 45 MB an hour."""
    return replace(recording, parts=list(recording.parts()).copy)


class Learner:
    """Every attribute is replaced whole, so other threads may read them."""

    def __init__(self, start: Knowledge, recordings: Sequence[Recording], elsewhere: Sequence[ClipSource]) -> None:
        """`elsewhere` are examples in other videos than the recordings."""
        self._start, self._recordings, self._elsewhere = start, recordings, elsewhere
        self._describing = describing_for(start)
        self._from_elsewhere: tuple[Sequence[Example], Sequence[Excerpt]] = (), ()
        self._marks: Sequence[Mark] = ()
        self.knowledge = start
        self._scorer: MomentScorer | None = None
        self._learnt_from: object = None
        self._taught: dict[object, tuple[list[Example], list[Excerpt]]] = {}
        self._in_memory = lru_cache(maxsize=1)(_in_memory)
        self._scored: dict[str, tuple[object, int]] = {}
        self.findings: dict[str, Findings] = {}
        """By the recording's path."""
        self.accuracy: float | None = None
        self.problem: str | None = None
        self.focus = recordings[0]
        """The one that is looked at goes first."""
        self.reading_examples, self.news = bool(elsewhere), 0
        """`news` counts what the page should hear of."""
        self._asked = self._answered = 0
        self._changed, self._stopping, self._next_turn = threading.Condition(), False, 0.0
        self._threads = [
            threading.Thread(target=self._reporting, args=(work,), daemon=True) for work in (self._measure, self._learn)
        ]

    def start(self, marks: Sequence[Mark]) -> None:
        self.tell(marks)
        for thread in self._threads:
            thread.start()

    def close(self) -> None:
        with self._changed:
            self._stopping = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(timeout=5)  # A model may be loading, which cannot be interrupted.

    def tell(self, marks: Sequence[Mark] | None = None) -> None:
        """The marks, in order; or with none, that more has been measured."""
        with self._changed:
            self._marks = self._marks if marks is None else marks
            self._asked, self.news = self._asked + 1, self.news + 1
            self._changed.notify_all()

    @property
    def behind(self) -> bool:
        return self._answered < self._asked

    def wait(self, seconds: float | None = None) -> None:
        """Until all that it has been told so far is in the findings."""
        with self._changed:
            asked = self._asked
            self._changed.wait_for(lambda: self._answered >= asked or self._stopping, seconds)

    def _reporting(self, work: Callable[[], None]) -> None:
        try:
            work()
        except _Stopped:
            pass
        except Exception as error:  # Marking by hand goes on, so the page must say why nothing is suggested.
            if not isinstance(error, TatsError | OSError):
                traceback.print_exc()
            self.problem, self.news = f"Suggestions may be missing. {error}", self.news + 1

    def _measure(self) -> None:
        with closing(self._describing):
            if self._elsewhere:
                self._reporting(self._measure_elsewhere)
                self.reading_examples = False
                self.tell()
            while waiting := [recording for recording in self._recordings if not recording.finished]:
                marked = {mark.video for mark in self._marks}
                first = max(waiting, key=lambda one: (one is self.focus, one.path in marked))
                first.measure(self._describing, self._grown)
                self.tell()

    def _measure_elsewhere(self) -> None:
        self._from_elsewhere = marked_excerpts(self._elsewhere, self._describing)

    def _grown(self) -> None:
        if self._stopping:
            raise _Stopped
        self.news += 1
        if monotonic() > self._next_turn and not self.behind:
            self.tell()

    def _learn(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self.behind or self._stopping)
                asked, marks, began = self._asked, self._marks, monotonic()
            if self._stopping:
                return
            self._reporting(lambda: self._refresh(marks))  # noqa: B023  It is called at once.
            self._next_turn = monotonic() + max(_LEAST_PAUSE_SECONDS, _PAUSE_SHARE * (monotonic() - began))
            with self._changed:
                self._answered, self.news = asked, self.news + 1
                self._changed.notify_all()

    def _refresh(self, marks: Sequence[Mark]) -> None:
        own = {video: list(some) for video, some in groupby(marks, lambda mark: mark.video)}
        measured = [(one, described) for one in self._recordings if (described := one.described)]
        measured = [(one, self._in_memory(whole) if one is self.focus else whole) for one, whole in measured]
        marked = {(tuple(own[one.path]), described.count): described for one, described in measured if one.path in own}
        if (example_set := ([*marked], self.reading_examples)) != self._learnt_from:
            self._taught = {key: self._taught.get(key) or taught(key[0], marked[key]) for key in marked}
            self._fit([self._from_elsewhere, *self._taught.values()])
            self._learnt_from = example_set
        if not self._scorer:
            self.findings = {}
            return
        for recording, described in sorted(measured, key=lambda pair: pair[0] is not self.focus):
            if marks is not self._marks or self._stopping:  # The rest would be out of date.
                return
            if self._scored.get(recording.path) != (self._scorer, described.count):
                found = Findings.of(self._scorer, described, own.get(recording.path, ()))
                self.findings, self.news = self.findings | {recording.path: found}, self.news + 1
                self._scored[recording.path] = self._scorer, described.count

    def _fit(self, lessons: Sequence[tuple[Sequence[Example], Sequence[Excerpt]]]) -> None:
        examples = [example for some, _ in lessons for example in some]
        shown = {example.label for example in examples}
        known = replace(
            self._start,
            examples=examples,
            excerpts=[excerpt for _, some in lessons for excerpt in some],
            only_named=[name for name in self._start.only_named if name not in shown],
        )
        if known.only_named:
            same = (known.shown, known.only_named) == (self.knowledge.shown, self.knowledge.only_named)
            known = replace(known, texts=self.knowledge.texts) if same else known
            known = with_texts(known) if known.texts is None else known
        self._scorer = scorer_for(known) if shown - {NONE} or known.only_named else None
        self.knowledge, self.accuracy = (
            known,
            self._scorer.marks.accuracy if self._scorer and self._scorer.marks else None,
        )

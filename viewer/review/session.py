"""A review: its recordings, the marks so far, and what may be done to them."""

import os
import threading
from collections.abc import Sequence
from dataclasses import replace
from math import inf
from pathlib import Path
from typing import Any

from tats.errors import TatsError
from tats.extract.choice import distinct_encoders
from tats.predict.by_name import listed_classes, require_words
from tats.predict.examples import Examples, read_examples
from tats.predict.knowledge import Knowledge
from tats.predict.setup import Setup
from tats.predict.timeline.marks import NONE, means_none
from tats.predict.videos import recording_paths
from tats.runtime.durable import Location, listed, replacing
from tats.runtime.names import Names, tidied
from tats.runtime.progress import note
from tats.sources import ClipSource
from tats.sources.exchange import Event
from tats.sources.exchange.tables import write_rows
from tats.viewer.review.asking import Asker, Question
from tats.viewer.review.journal import REDO, UNDO, Journal
from tats.viewer.review.learner import Learner
from tats.viewer.review.marks import Change, Mark, painted
from tats.viewer.review.recordings import Recording
from tats.viewer.review.suggesting import as_clip

_LONGEST_NAME, _SHORTEST_SECONDS, _WAIT_SECONDS = 200, 0.01, 3


class Review:
    """Close it afterwards. Its methods may be called from any thread."""

    def __init__(
        self,
        recordings: Location | Sequence[Location],
        examples: Examples | None = None,
        *,
        classes: str | Sequence[str] | None = None,
        root: Location | None = None,
        keep: Location | None = None,
        progress: bool = False,
        **options: Any,
    ) -> None:
        """`keep` is the folder for the changes. `options` are backbone and device."""
        paths, files = recording_paths(recordings, progress=progress), listed(examples or ())
        self.folder = _folder_for(keep, files, next(iter(paths.values())))
        clips = _given_clips(files, root, progress)
        self._rates = {clip.path: clip.fps for clip in clips}
        self.recordings = [Recording(name, path, self._rates.get(path)) for name, path in paths.items()]
        setup, named = Setup.of(None, **options), listed_classes(classes)
        shown = sorted({str(clip.label) for clip in clips})
        named = [Names(shown).find(name) or name for name in named]
        self._named, known = [*shown, *named], Knowledge(setup, only_named=_readable(named, setup))
        here = {os.path.realpath(path): path for path in paths.values()}
        given = [_as_mark(clip, here.get(os.path.realpath(clip.path), clip.path)) for clip in clips]
        self._lock, self._asker, self._journal = threading.RLock(), Asker(), Journal(self.folder, given)
        try:
            self.marks = sorted(self._journal.marks)
            elsewhere = [self.clip_of(mark) for mark in self.marks if mark.video not in here.values()]
            self.learner = Learner(known, self.recordings, elsewhere)
            self._write_table()
        except BaseException:
            self._journal.close()
            raise
        self.learner.start(self.marks)

    def close(self) -> None:
        self.learner.close()
        self._journal.close()

    def clip_of(self, mark: Mark) -> ClipSource:
        return replace(as_clip(mark), fps=self._rates.get(mark.video))

    @property
    def table(self) -> Path:
        """All the marks, as a list that every command reads."""
        return self.folder / "marks.csv"

    @property
    def classes(self) -> list[str]:
        """In an order that new ones do not disturb, since keys and colours follow it."""
        with self._lock:
            marked = (mark.label for change in self._journal.done for mark in change.added)
            names = [*self._named, *self._journal.named, *marked]
        return [name for name in dict.fromkeys(names) if not means_none(name)]

    @property
    def steps(self) -> tuple[int, int]:
        """How many can be undone, and redone."""
        return len(self._journal.done), len(self._journal.undone)

    def marks_in(self, recording: Recording) -> list[Mark]:
        """Without any that a list has put beyond its end."""
        seconds = recording.seconds
        return [mark for mark in self.marks if mark.video == recording.path and mark.start < seconds]

    def suggestions_in(self, recording: Recording) -> list[Event]:
        found = self.learner.findings.get(recording.path)
        return [*found.suggestions(recording.path, recording.seconds, self.marks_in(recording))] if found else []

    def add_class(self, name: str) -> None:
        if not 0 < len(name := tidied(name)) <= _LONGEST_NAME or not name.isprintable():
            raise TatsError(f"Give the class a name of 1 to {_LONGEST_NAME} letters.")
        with self._lock:
            if means_none(name) or Names(self.classes).find(name):
                raise TatsError(f"There is a class {name!r} already.")
            self._record(Change(named=[name]))

    def edit(self, recording: Recording, new: Mark | None = None, old: Mark | None = None) -> None:
        """Takes `old` away, and puts `new` over whatever it covers."""
        if new:
            new = replace(new, start=round(max(0, new.start), 3), end=round(min(new.end, recording.seconds), 3))
            if not new.end - new.start >= _SHORTEST_SECONDS:
                raise TatsError("A mark must lie within the recording, and end after it starts.")
        with self._lock:
            before = set(self.marks_in(recording))
            gone = {mark for mark in before if old in (mark, replace(mark, end=min(mark.end, recording.seconds)))}
            if (old and not gone) or (new and new.label not in (*self.classes, NONE)):
                raise TatsError("That has been changed in another tab. Look again.")
            if (after := painted(before - gone, new) if new else before - gone) != before:
                self._record(Change(sorted(after - before), sorted(before - after)))

    def undo(self, *, again: bool = False) -> Mark | None:
        """With `again`, redoes. Gives a mark that this changes, so that the page can show it."""
        with self._lock:
            if not (changes := self._journal.undone if again else self._journal.done):
                return None
            change = changes[-1]
            self._record(REDO if again else UNDO)
        return next(iter([*change.added, *change.removed]), None)

    def question(self, skipped: Sequence[Question] = ()) -> Question | None:
        """The stretch whose answer would teach most. None if all that has been measured is marked."""
        self.learner.wait(_WAIT_SECONDS)
        measured = {one.path: described for one in self.recordings if (described := one.described)}
        return self._asker(measured, self.learner.findings, self.marks, skipped)

    def _record(self, step: Change | str) -> None:
        self._journal.record(step)
        self.marks = sorted(self._journal.marks)
        self.learner.tell(self.marks)
        self._write_table()

    def _write_table(self) -> None:
        rows = [
            [os.path.relpath(one.video, self.folder), one.label, one.start, None if one.end == inf else one.end]
            + [self._rates.get(one.video)] * any(self._rates.values())
            for one in self.marks
        ]
        header = ["path", "label", "start", "end"] + ["fps"] * any(self._rates.values())
        try:
            with replacing(self.table) as file:
                write_rows(file, ".csv", [header, *rows])
        except OSError as error:
            raise TatsError(
                f"The review is saved, but not its copy {self.table}: {error.strerror}. Check its disk."
            ) from error


def _as_mark(clip: ClipSource, video: str) -> Mark:
    label = NONE if means_none(str(clip.label)) else str(clip.label)
    return Mark(video, clip.start_seconds or 0, clip.end_seconds or inf, label)


def _folder_for(keep: Location | None, files: Sequence[Location], first_recording: str) -> Path:
    named = Path(os.path.abspath(files[0] if files else Path(first_recording).name))
    folder = Path(os.path.abspath(keep)) if keep else named.with_name(f"{named.stem}.review")
    table = folder / "marks.csv"
    if any(table.resolve() == Path(file).resolve() for file in files):
        raise TatsError(f"--keep is {folder}, where {table} would be replaced. Name another folder.")
    if table.exists() and not (folder / "journal.jsonl").exists():
        raise TatsError(f"{table} belongs to no review, and would be replaced. Name another folder with --keep.")
    return folder


def _given_clips(files: Sequence[Location], root: Location | None, progress: bool) -> Sequence[ClipSource]:
    """A first file that is not there yet, or is empty, means to start from nothing."""
    if files and "://" not in str(first := files[0]) and not (os.path.exists(first) and os.path.getsize(first)):
        note(f"There are no marks in {first}, so the review has only its own.", show=progress)
        files = files[1:]
    return read_examples(files, root, progress=progress).clips if files else ()


def _readable(names: Sequence[str], setup: Setup) -> list[str]:
    """Names suggest events if they are words and an encoder reads them. Otherwise they wait for their first mark."""
    if not (names := [name for name in names if not means_none(name)]):
        return []
    try:
        require_words(names, ())
    except TatsError:
        return []
    return names if any(one.family.reads_text for one in distinct_encoders(setup.settings)) else []

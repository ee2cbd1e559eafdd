"""What was learnt from a few examples: it labels clips, finds events, and can be saved."""

from __future__ import annotations

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.errors import TatsError, VideoError, require_range
from tats.predict.calibration import log_softmax
from tats.predict.clips.quality import Quality, judge
from tats.predict.editing import added, removed
from tats.predict.examples import Example, Examples
from tats.predict.fitting import ExampleSet, describing_for, scorer_for
from tats.predict.knowledge import Knowledge, as_bytes, read_knowledge
from tats.predict.prediction import Prediction, ranked
from tats.predict.timeline.live import Stream
from tats.predict.timeline.scoring import MomentScorer
from tats.predict.videos import named_clips
from tats.runtime.durable import Location
from tats.runtime.outputs import claim_output
from tats.runtime.progress import note
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.sources.exchange import Event

if TYPE_CHECKING:
    from tats.predict.clips.comparing import Comparer, Embedded
    from tats.predict.clips.embedding import Embedder

SUFFIX = ".tats"


class Recognizer:
    """Make one with `Recognizer.fit` or `Recognizer.load`."""

    def __init__(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge

    @classmethod
    def fit(
        cls,
        examples: Examples | None = None,
        *,
        classes: str | Sequence[str] | None = None,
        progress: bool = False,
        **options: Any,
    ) -> Recognizer:
        """From folders of class folders, lists, marks or a store; from the names of `classes`; or from both.

        `options` are run, names, root, backbone, tracker, tracker_dir and device, as for `predict`.
        """
        return cls.taught(ExampleSet.read(examples, classes, progress=progress, **options), progress=progress)

    @classmethod
    def taught(cls, example_set: ExampleSet, *, progress: bool) -> Recognizer:
        knowledge = example_set.for_clips(progress=progress)
        if reason := example_set.why_no_events():
            note(f"It will label clips, and find no events: {reason}", show=progress)
            return cls(replace(knowledge, no_events=reason))
        return cls(example_set.for_events(knowledge, progress=progress))

    @classmethod
    def load(cls, path: Location, **options: Any) -> Recognizer:
        """`options` are device, and where they cannot be found by name, backbone, tracker and tracker_dir."""
        return cls(read_knowledge(Path(path), **options))

    def save(self, path: Location, *, overwrite: bool = False) -> None:
        claim_output("The path", path, [SUFFIX], overwrite=overwrite).write(as_bytes(self.knowledge))

    @property
    def classes(self) -> list[str]:
        return [*self.knowledge.shown, *self.knowledge.only_named]

    @property
    def examples(self) -> Sequence[Example]:
        return self.knowledge.examples

    @cached_property
    def embedder(self) -> Embedder:
        from tats.predict.clips.embedding import Embedder

        return Embedder(self.knowledge.setup)

    @cached_property
    def comparer(self) -> Comparer:
        return self.embedder.comparer(self.knowledge)

    @cached_property
    def scorer(self) -> MomentScorer:
        return scorer_for(self.knowledge)

    def judged(self, embedded: Embedded, allow_none: bool, none_below: float | None = None) -> list[Prediction]:
        if self.examples:
            return self.comparer(embedded, allow_none=allow_none, threshold=none_below)
        assert self.knowledge.texts is not None
        rows = np.exp(log_softmax(embedded.vectors.numpy() @ self.knowledge.texts[:-1].T)).tolist()
        return [Prediction("", next(iter(scores)), scores) for scores in (ranked(self.classes, row) for row in rows)]

    def _check_none(self, allow_none: bool, none_below: float | None) -> None:
        require_range("--none-below", none_below or 0, -1, 1)
        if not self.examples and (allow_none or none_below is not None):
            raise TatsError("--allow-none and --none-below need --examples. With names alone, leave them out.")

    def label(
        self, frames: np.ndarray, fps: float = 30, allow_none: bool = False, none_below: float | None = None
    ) -> Prediction:
        """For uint8 RGB [L, H, W, 3]."""
        self._check_none(allow_none, none_below)
        return replace(self.judged(self.embedder.of_frames(frames, fps), allow_none, none_below)[0], video="frames")

    def predict(
        self,
        videos: Location | Sequence[Location],
        *,
        window: float | None = None,
        stride: float | None = None,
        allow_none: bool = False,
        none_below: float | None = None,
        progress: bool = False,
    ) -> list[Prediction]:
        """One prediction for each video, or with `window` (seconds) for each window of each."""
        return self.label_clips(
            named_clips(videos, window, stride, progress=progress), allow_none, none_below, progress
        )

    def label_clips(
        self, clips: Sequence[tuple[str, ClipSource]], allow_none: bool, none_below: float | None, progress: bool
    ) -> list[Prediction]:
        self._check_none(allow_none, none_below)
        by_id: dict[str, Prediction] = {}
        for ids, made in self.embedder.of_files([*{clip.id: clip for _, clip in clips}.values()], progress=progress):
            found = [Prediction("", error=made)] if isinstance(made, str) else self.judged(made, allow_none, none_below)
            by_id.update(zip(ids, found, strict=True))
        return [replace(by_id[one.id], video=name, start=one.start_seconds, end=one.end_seconds) for name, one in clips]

    def events(self, video: Location, *, progress: bool = False) -> list[Event]:
        """Those of one recording. Its features are cached."""
        with closing(describing_for(self.knowledge, progress=progress)) as describing:
            try:
                recording = describing(os.path.abspath(video))
            except VideoError as error:
                raise TatsError(f"{video} cannot be read: {error}.") from error
        return self.scorer.events(printable(os.fspath(video)), self.scorer.whole(recording), recording.extent.seconds)

    def stream(self, fps: float = 30) -> Stream:
        describing = describing_for(self.knowledge)
        return Stream(self.scorer, describing, fps)

    def quality(self) -> Quality:
        if not self.examples:
            return Quality({})
        marks = self.scorer.marks if self.knowledge.excerpts else None
        of_moments = None if not marks or marks.accuracy is None else round(100 * marks.accuracy, 1)
        return replace(judge(self.comparer), moment_accuracy=of_moments)

    def add(
        self,
        example: Location | np.ndarray,
        label: str,
        start: float | None = None,
        end: float | None = None,
        fps: float = 30,
    ) -> str:
        """Adds a video, an interval of one, or uint8 RGB frames at `fps`. Gives its name. No other is read again."""
        self._know(added(self.knowledge, self.embedder, example, label, (start, end), fps))
        return self.examples[-1].name

    def remove(self, name: str) -> None:
        """Takes out an example by its name, or a whole class by its label."""
        self._know(removed(self.knowledge, name))

    def _know(self, knowledge: Knowledge) -> None:
        self.knowledge = knowledge
        for name in ("comparer", "scorer"):
            vars(self).pop(name, None)

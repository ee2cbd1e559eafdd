"""Scores moments, from the marks and from the names of classes that have none.

Shapes: T moments, C classes with "none" as the last, PHASES.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tats.extract.moments.pacing import MOMENTS_A_SECOND
from tats.models.stillness import STILL_MOTION
from tats.predict.calibration import fitted_scale, log_softmax
from tats.predict.timeline.context import AHEAD, BEHIND, means, side_by_side
from tats.predict.timeline.decoding import PHASES, Grammar, runs
from tats.predict.timeline.excerpts import Excerpt, Span
from tats.predict.timeline.familiarity import Familiarity, liveliness
from tats.predict.timeline.learning import fit_linear
from tats.predict.timeline.moments import Described, Moments, count, joined, taken
from tats.predict.timeline.samples import samples_of
from tats.sources.exchange import Event

_SHARPNESS, _USUAL_SCALE = 6.0, 4.0
_UNMARKED_DOUBT = 0.05
"""Taken off "none", since unmarked time may hold events."""
_PART_MOMENTS = 2048


@dataclass(frozen=True)
class Scores:
    states: np.ndarray
    """[T, C, PHASES], for the decoder."""
    probabilities: np.ndarray  # [T, C]
    nearest: np.ndarray  # [T, classes with marks]

    def __len__(self) -> int:
        return len(self.states)

    def __getitem__(self, some: slice) -> "Scores":
        return Scores(*(values[some] for values in vars(self).values()))

    @classmethod
    def joined(cls, parts: Iterable["Scores"]) -> "Scores":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))


class _FromMarks:
    def __init__(self, excerpts: Sequence[Excerpt], classes: Sequence[str]) -> None:
        samples = samples_of(excerpts, classes)
        self.linear = fit_linear(excerpts, samples, len(classes) + 1)
        self.familiarity = Familiarity.of(excerpts, samples, len(classes))
        tested, self.scale, self.accuracy = samples.testable(), _USUAL_SCALE, None
        if tested.any():
            scores, samples = self._with_none(self.linear.held_out[tested]).max(axis=2), samples[tested]
            trials = len(np.unique(samples.piece))
            self.scale = fitted_scale(scores, samples.label, trials * samples.balanced(), _USUAL_SCALE)
            if (marked := samples.marked & (samples.label < len(classes))).any():
                right = scores.argmax(axis=1) == samples.label
                self.accuracy = float(right[marked] @ samples[marked].balanced())

    @staticmethod
    def _with_none(scores: np.ndarray) -> np.ndarray:
        scores[:, -1] = (scores[:, -1] - _UNMARKED_DOUBT).clip(0)
        return scores

    def __call__(self, moments: Moments) -> Scores:
        linear = self.linear
        by_window = np.split(side_by_side(moments) @ linear.weights, len(linear.windows), axis=1)
        scores = sum(map(means, by_window, linear.windows), linear.bias).reshape(count(moments), -1, PHASES)
        unlike, nearest = self.familiarity(moments)
        scores[:, :-1] -= unlike[..., None]
        scores = self._with_none(scores)
        return Scores(_SHARPNESS * scores, np.exp(log_softmax(self.scale * scores.max(axis=2))), nearest)


class MomentScorer:
    def __init__(
        self, excerpts: Sequence[Excerpt], only_named: Sequence[str] = (), texts: np.ndarray | None = None
    ) -> None:
        """`texts` has a vector for each class, those with marks first, and one for doing nothing."""
        spans: dict[str, set[Span]] = defaultdict(set)
        for excerpt in excerpts:
            spans[excerpt.recording].update(excerpt.spans)
        self._marked = sorted({span.label for some in spans.values() for span in some if span.label is not None})
        self.classes, self._texts = [*self._marked, *only_named], texts if only_named else None
        self.grammar = Grammar.of(self.classes, list(spans.values()))
        self.marks = _FromMarks(excerpts, self._marked) if self._marked else None
        self.ahead = max(window.last for window in self.marks.linear.windows) if self.marks else 1
        """How many later moments a score depends on."""

    def __call__(self, moments: Moments) -> Scores:
        """The first and last moments are judged as if the recording began and ended with them."""
        total, marked = count(moments), len(self._marked)
        nothing = Scores(np.zeros((total, 1, PHASES)), np.ones((total, 1)), np.zeros((total, 0), int))
        scores = self.marks(moments) if self.marks else nothing
        if self._texts is None:
            return scores
        # Names take the share that the text gives them, and the marks divide the rest.
        named = np.exp(log_softmax(moments["pooled"].astype(np.float32) @ self._texts.T))[:, marked:-1]
        named = (named * (liveliness(moments)[:, :1] > STILL_MOTION)).clip(1e-4, 1 - 1e-4)
        rest = (1 - named.sum(axis=1, keepdims=True)).clip(1e-4)
        states = scores.states - scores.states.max(axis=(1, 2), keepdims=True) + np.log(rest)[..., None]
        states = np.concatenate([states[:, :-1], np.log(named)[..., None].repeat(PHASES, 2), states[:, -1:]], axis=1)
        shares = scores.probabilities * rest
        return Scores(states, np.column_stack([shares[:, :-1], named, shares[:, -1]]), scores.nearest)

    def whole(self, recording: Described) -> Scores:
        return Scores.joined(self._in_parts(recording.parts()))

    def _in_parts(self, parts: Iterable[Moments]) -> Iterator[Scores]:
        waiting, done = list[Moments](), 0
        for part in parts:
            waiting.append(part)
            if sum(map(count, waiting)) > _PART_MOMENTS:
                moments = joined(waiting)
                yield self(moments)[done:-AHEAD]
                waiting, done = [taken(moments, slice(-AHEAD - BEHIND, None))], BEHIND
        yield self(joined(waiting))[done:]

    def event(self, video: str, label: int, scores: Scores, start: float, end: float) -> Event:
        """From the scores of its moments."""
        nearest = None
        if self.marks and label < len(self._marked):
            examples = self.marks.familiarity.examples
            nearest = Counter(examples[place] for place in scores.nearest[:, label].tolist()).most_common(1)[0][0]
        score = round(float(scores.probabilities[:, label].mean()), 3)
        return Event(video, self.classes[label], round(start, 3), round(end, 3), score, nearest)

    def events(self, video: str, scores: Scores, seconds: float) -> list[Event]:
        return [
            self.event(
                video, label, scores[first:stop], first / MOMENTS_A_SECOND, min(stop / MOMENTS_A_SECOND, seconds)
            )
            for first, stop, label in runs(self.grammar.best_path(scores.states) // PHASES)
            if label < len(self.classes) and first / MOMENTS_A_SECOND < seconds
        ]

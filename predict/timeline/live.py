"""Events from frames as they come, in constant memory.

The moments and their scores are those of a whole recording, but an event is told a second or two after it ends,
when less of what follows is known.
"""

import numpy as np

from tats.errors import TatsError, require_range
from tats.extract.moments.pacing import MOMENTS_A_SECOND, Pacer, Steps
from tats.extract.video.pictures import ArrayVideo
from tats.predict.timeline.context import AHEAD, BEHIND
from tats.predict.timeline.decoding import PHASES, runs
from tats.predict.timeline.describing import Describing, moment_describer
from tats.predict.timeline.moments import Moments, count, joined, taken
from tats.predict.timeline.scoring import MomentScorer, Scores
from tats.runtime.hardware import pick_device
from tats.sources.exchange import Event

LAG_MOMENTS, _LATEST_DOUBT = 5, 0.6
_MOST_OPEN_MOMENTS = 120


class LiveDecoder:
    def __init__(self, scorer: MomentScorer, video: str, start_seconds: float = 0) -> None:
        self._scorer, self._video, self._start_seconds = scorer, video, start_seconds
        self._recent: list[Moments] = []
        self._open: list[Scores] = []
        """Of the latest moments whose event has not been told."""
        self._seen = self._since = 0
        self._start: np.ndarray | None = None
        self.label: str | None = None
        """What seems to be going on now."""

    def push(self, moments: Moments) -> list[Event]:
        self._recent = [taken(joined([*self._recent, moments]), slice(-BEHIND - AHEAD - count(moments), None))]
        self._seen += count(moments)
        # Later moments change the scores of those before them.
        revised = min(AHEAD, sum(map(len, self._open)))
        kept = [scores[: len(scores) - revised] for scores in self._open]
        self._open = [Scores.joined([*kept, self._scorer(self._recent[0])[-revised - count(moments) :]])]
        return self._told(LAG_MOMENTS)

    def finish(self, end_seconds: float = np.inf) -> list[Event]:
        return self._told(0, end_seconds) if self._open else []

    def _told(self, lag: int, end_seconds: float = np.inf) -> list[Event]:
        (scores,), classes, told, done = self._open, self._scorer.classes, [], 0
        # The latest moments count less while what follows them is unknown.
        trust = 1 - _LATEST_DOUBT * bool(lag) * (1 - np.arange(len(scores))[::-1] / self._scorer.ahead).clip(0)
        path = self._scorer.grammar.best_path(scores.states * trust[:, None, None], self._start)
        offset = self._seen - len(scores)
        for first, stop, label in runs(path // PHASES):
            self.label = classes[label] if label < len(classes) else None
            if stop <= len(path) - lag:
                start, end = (self._start_seconds + at / MOMENTS_A_SECOND for at in (self._since, offset + stop))
                if self.label is not None and start < end_seconds:
                    told.append(
                        self._scorer.event(self._video, label, scores[first:stop], start, min(end, end_seconds))
                    )
                self._since, done = offset + stop, stop
                self._start = self._scorer.grammar.start_after(label)
        if len(path) - done > _MOST_OPEN_MOMENTS:  # So long an event's beginning is settled.
            done = len(path) - _MOST_OPEN_MOMENTS
            self._start = np.where(np.arange(scores.states[0].size) == path[done], 0, -1e9).reshape(-1, PHASES)
        self._open = [scores[done:]] if done < len(path) else []
        return told


class Stream:
    """Takes a frame at a time. Call `finish` after the last."""

    def __init__(self, scorer: MomentScorer, describing: Describing, fps: float = 30, video: str = "stream") -> None:
        from tats.extract.moments.measuring import Measurer

        require_range("fps", fps, 0.001, 100_000)
        self._scorer, self._video, self._fps, self._frames = scorer, video, fps, 0
        self._measure = Measurer(describing.encoders, pick_device(describing.device))
        self._describe, self._pacer = moment_describer(), Pacer(describing.side, moments=1)
        self._decoder, self._finished = LiveDecoder(scorer, video), False

    @property
    def label(self) -> str | None:
        """What seems to be going on now. Later frames may change it."""
        return self._decoder.label

    def push(self, frame: np.ndarray) -> list[Event]:
        """Takes uint8 RGB [H, W, 3], and gives the events that are now known to have ended."""
        if self._finished:
            raise TatsError("This stream is finished. Start another with stream().")
        if np.ndim(frame) != 3:
            raise TatsError(f"A frame must be uint8 RGB [H, W, 3]; got the shape {list(np.shape(frame))}.")
        # A camera may write its next frame into the same array, and a slow one's frames are held.
        (picture,) = ArrayVideo(np.array(frame)[None], self._fps).frames()
        paced, self._frames = self._pacer.push(picture, self._frames / self._fps), self._frames + 1
        return [event for steps in paced for event in self.take(steps)]

    def finish(self) -> list[Event]:
        told = [event for steps in self._pacer.finish() for event in self.take(steps)]
        self._finished = True
        return told + self.interrupt(self._frames / self._fps)

    def take(self, steps: Steps, dropped: int = 0) -> list[Event]:
        """A moment's frames. Those `dropped` before it are taken to be like it."""
        return self._decoder.push(joined([self._describe(self._measure(steps))] * (dropped + 1)))

    def interrupt(self, end_seconds: float, again_seconds: float = 0) -> list[Event]:
        """Ends what is going on. The next moment is at `again_seconds`."""
        told = self._decoder.finish(end_seconds)
        self._decoder = LiveDecoder(self._scorer, self._video, again_seconds)
        return told

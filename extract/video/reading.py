"""One pass over a video, which copies out the frames that the stages want of its clips."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from tats.errors import VideoError
from tats.extract.sampling import Span, span_of
from tats.extract.stage import ClipJob, Extracted, Stage
from tats.extract.video.damage import Damage
from tats.extract.video.frame import Frame, Video
from tats.extract.video.planes import Layout, Size

MOST_SHARING_CLIPS = 8
_MOST_SHARED_BYTES = 128 << 20
_SHRINK_ABOVE = 4
"""Times the pixels that a stage needs. Below that, shrinking costs a reader more than sending."""


@dataclass(frozen=True)
class Take:
    """A clip as a reader found it."""

    job: ClipJob
    span: Span
    size: Size
    """Of the upright frame."""
    numbers: dict[int, np.ndarray]
    """The frames that it gives each stage, by the stage's place."""
    loss: str | None = None
    """What damage to the file has cost it."""


@dataclass
class Footage:
    """Neighbouring clips of one video, with each of their frames once."""

    takes: list[Take]
    layouts: list[Layout]
    """For each stage."""
    numbers: dict[Layout, np.ndarray]
    """The frames held in each layout, rising."""
    pixels: dict[Layout, np.ndarray] = field(default_factory=dict)
    """uint8 [frames, bytes]."""
    columns: dict[str, object] = field(default_factory=dict)
    """What the index says of the video."""

    @property
    def size_bytes(self) -> int:
        return sum(len(numbers) * layout.frame_bytes for layout, numbers in self.numbers.items())


def _footage(takes: list[Take], layouts: list[Layout]) -> Footage:
    wanted = defaultdict(list)
    for take in takes:
        for place, numbers in take.numbers.items():
            wanted[layouts[place]].append(numbers.ravel())
    return Footage(takes, layouts, {layout: np.unique(np.concatenate(parts)) for layout, parts in wanted.items()})


def _layout_for(stage: Stage, frame: Frame, size: Size) -> Layout:
    enough = stage.enough_pixels(size)
    return frame.layout(enough if enough and prod(size) > _SHRINK_ABOVE * prod(enough) else None)


class _Gathering:
    """Fills footage as the frames go by."""

    def __init__(self, clips: Sequence[ClipJob], stages: Sequence[Stage], seconds: np.ndarray) -> None:
        self._stages, self._started = stages, False
        self._spans: list[tuple[ClipJob, Span]] = []
        self.refused: list[Extracted] = []
        for clip in clips:
            try:
                self._spans.append((clip, span_of(seconds, clip.source.start_seconds, clip.source.end_seconds)))
            except VideoError as error:
                self.refused.append(Extracted(clip, str(error)))
        self._waiting: deque[Footage] = deque()
        self._slots: dict[int, list[tuple[Layout, np.ndarray]]] = defaultdict(list)
        self._ending: dict[int, list[Footage]] = defaultdict(list)

    @property
    def done(self) -> bool:
        return not self._spans or (self._started and not self._waiting and not self._ending)

    def _plan(self, frame: Frame) -> None:
        whole = frame.layout(None)
        size = whole.turn.of(whole.size)
        layouts = [_layout_for(stage, frame, size) for stage in self._stages]
        names = [{features.name for features in stage.feature_sets} for stage in self._stages]
        for clip, span in sorted(self._spans, key=lambda entry: entry[1].first):
            places = (place for place, made in enumerate(names) if not made.isdisjoint(clip.generations))
            take = Take(clip, span, size, {place: self._stages[place].frames(span) for place in places})
            if self._waiting and len(self._waiting[-1].takes) < MOST_SHARING_CLIPS:
                joined = _footage([*self._waiting[-1].takes, take], layouts)
                if joined.size_bytes <= _MOST_SHARED_BYTES:
                    self._waiting[-1] = joined
                    continue
            self._waiting.append(_footage([take], layouts))

    def take(self, number: int, frame: Frame) -> list[Footage]:
        """The footage that this frame completes."""
        if not self._started:
            self._started = True
            self._plan(frame)
        while self._waiting and self._waiting[0].takes[0].span.first == number:
            footage = self._waiting.popleft()
            self._ending[max(take.span.last for take in footage.takes)].append(footage)
            for layout, numbers in footage.numbers.items():
                footage.pixels[layout] = np.empty((len(numbers), layout.frame_bytes), np.uint8)
                for wanted, row in zip(numbers.tolist(), footage.pixels[layout], strict=True):
                    self._slots[wanted].append((layout, row))
        for layout, row in self._slots.pop(number, ()):
            frame.copy_into(row, layout)
        return self._ending.pop(number, [])


def read_video(
    video: Video,
    clips: Sequence[ClipJob],
    stages: Sequence[Stage],
    alive: Callable[[], None] = lambda: None,
    check_source: Callable[[], None] = lambda: None,
) -> Iterator[Footage | Extracted]:
    """Footage, and a failure for each clip that the video has no frames for. Raises VideoError if the video is bad."""
    expected, damage = video.expected_seconds(), video.damage
    before_cut = [clip for clip in clips if not damage.reaches_cut(expected, clip.source.end_seconds)]
    if not before_cut:
        raise VideoError(damage.cut_off)
    for reply in _read(video, expected, before_cut, stages, alive, check_source):
        yield from _sound_takes(reply, damage) if isinstance(reply, Footage) else [reply]
    yield from (
        Extracted(clip, damage.cut_off) for clip in clips if damage.reaches_cut(expected, clip.source.end_seconds)
    )


def _sound_takes(footage: Footage, damage: Damage) -> Iterator[Footage | Extracted]:
    takes = []
    for take in footage.takes:
        try:
            clip = take.job.source
            takes.append(replace(take, loss=damage.loss(clip.start_seconds, clip.end_seconds, len(take.span.seconds))))
        except VideoError as error:
            yield Extracted(take.job, str(error))
    if takes:
        yield replace(footage, takes=takes)


def _read(
    video: Video,
    expected: np.ndarray,
    clips: Sequence[ClipJob],
    stages: Sequence[Stage],
    alive: Callable[[], None],
    check_source: Callable[[], None],
) -> Iterator[Footage | Extracted]:
    """Packets nearly always tell the frames' times rightly, so clips are read on the guess that they are `expected`.

    Footage is let go once the frames up to the one after it have borne the guess out, or all have been counted.
    """
    gathering: _Gathering | None = _Gathering(clips, stages, expected)
    remaining = {clip.source.id: clip for clip in clips}
    seen: list[float] = []
    held: list[Footage] = []
    on_time, times = True, expected.tolist()
    for number, frame in enumerate(video.frames()):
        alive()
        seen.append(frame.seconds)
        # A loss at the very start must not move the clock.
        origin = 0 if video.damage.lost_seconds else seen[0]
        on_time = on_time and number < len(times) and abs(frame.seconds - origin - times[number]) < 1e-4
        if on_time and held:
            for take in (take for footage in held for take in footage.takes):
                del remaining[take.job.source.id]
            if not remaining:
                check_source()
            yield from held
            held = []
            if not remaining:
                return
        if gathering:
            held += gathering.take(number, frame)
            if not on_time and len(held) > 1:
                gathering, held = None, []  # Too much to hold back: count the frames first.
    if not seen:
        raise VideoError("none of its frames can be decoded")
    if len(expected) - len(seen) > max(16, len(expected) // 2) and not video.damage.lost_seconds:
        raise VideoError(f"it is damaged: only {len(seen)} of its {len(expected)} frames can be decoded")
    check_source()
    if gathering and len(seen) == len(expected):
        yield from held
        yield from gathering.refused
        return
    # Sorted, because AVI hands B-frames their packets' times.
    seconds = (
        expected if len(seen) == len(expected) else np.sort(seen) - (0 if video.damage.lost_seconds else min(seen))
    )
    gathering = _Gathering(list(remaining.values()), stages, seconds)
    yield from gathering.refused
    for number, frame in enumerate(video.frames()):
        if gathering.done:
            return
        alive()
        yield from gathering.take(number, frame)

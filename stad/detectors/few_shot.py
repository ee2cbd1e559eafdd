"""Finds and labels tubes of new actions from examples with no boxes, and with no training.

Each actor is cut out with its surroundings, a second or two at a time, and the recogniser judges those clips.

Shapes: A actors, L frames, C classes.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d

from tats.models.stillness import actor_share
from tats.predict import Recognizer
from tats.sources import ClipSource
from tats.stad.detectors.close_ups import CloseUp, close_ups_of
from tats.stad.detectors.detector import Followed, Found, Window, followed
from tats.stad.detectors.doubt import Doubt
from tats.stad.tubes.actors import Actor
from tats.stad.tubes.crops import Crop
from tats.stad.tubes.moving import moving_regions
from tats.stad.tubes.tracks import Track
from tats.stad.tubes.trimming import Trim, trimmed_tubes
from tats.stad.tubes.tube import Tube
from tats.store import Clip, Queries

_CLEAR_PERSON, _STEADYING_SECONDS = 0.15, 0.1
_LEAST_PRESENCE, _LEAST_RELATIVE_AREA, _LEAST_SIDE_PIXELS, _LEAST_SECONDS = 0.25, 0.25, 20, 0.35
_SHORTEST_SECONDS, _USUAL_SECONDS, _LONGEST_SECONDS = 1.0, 1.5, 4.0


class FewShotDetector:
    least_score = 0.5

    def __init__(
        self, recognizer: Recognizer, refine: Callable[[Actor], np.ndarray] | None = None, *, or_moving: bool = True
    ) -> None:
        """With `or_moving`, whatever moves stands in where DETR sees nobody."""
        self._recognizer, self._refine, self._or_moving = recognizer, refine, or_moving
        self.labels = recognizer.classes
        lengths = [example.end - (example.start or 0) for example in recognizer.examples if example.end]
        self._seconds = float(np.clip(np.median(lengths or [_USUAL_SECONDS]), _SHORTEST_SECONDS, _LONGEST_SECONDS))
        self._doubt = Doubt(recognizer)
        self._share = actor_share(recognizer.knowledge.motion)

    def find(self, video: ClipSource, windows: Iterable[Window], trim: Trim) -> Found:
        seen = self.follow(windows)
        tubes = self.labelled(video.id, self.close_ups(video, seen), trim, seen.fps)
        return Found(tubes, tubes)

    def follow(self, windows: Iterable[Window]) -> Followed:
        """A track's value is how clearly DETR sees it."""
        return followed(map(self._with_actors, windows), self._described)

    def _with_actors(self, window: Window) -> Window:
        if not self._or_moving or not window.clip or window.queries.person.max(axis=1).mean() >= _CLEAR_PERSON:
            return window
        return replace(window, queries=moving_regions(window.clip, window.queries.codes.shape[-1]))

    def _described(self, window: Queries, _: Clip, actors: Sequence[Actor]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        sigma = _STEADYING_SECONDS * len(window.seconds) / max(np.ptp(window.seconds), _STEADYING_SECONDS)
        for actor in actors:
            refined = self._refine(actor) if self._refine and actor.queries.any() else None
            boxes = gaussian_filter1d(actor.boxes, sigma, axis=0, mode="nearest") if refined is None else refined
            yield boxes, actor.presence[:, None]

    def close_ups(self, video: ClipSource, seen: Followed) -> Iterator[tuple[CloseUp, float]]:
        """Each with the chance that what it shows is this actor's doing, and not a neighbour's."""
        standing = dict(self._crops(seen))
        for one in close_ups_of(self._recognizer, video, list(standing), seen.fps):
            presence, relative_area = standing[one.crop]
            yield one, presence**0.5 * (relative_area * one.flow_share) ** 0.25

    def labelled(self, video: str, close_ups: Iterable[tuple[CloseUp, float]], trim: Trim, fps: float) -> list[Tube]:
        sums: dict[Track, np.ndarray] = {}
        for one, acting in close_ups:
            track, count = one.crop.track, len(one.crop.track.frames[one.crop.part])
            if track not in sums:
                sums[track] = np.zeros((len(track.frames), len(self.labels) + 1))
            # A crop tells most of its middle.
            weights = np.minimum(np.arange(count) + 0.5, count - 0.5 - np.arange(count)) ** 2
            sums[track][one.crop.part] += np.outer(weights, [*acting * self._doubt.chances(one.embedded), 1])
        tracks = [replace(track, values=total[:, :-1] / total[:, -1:].clip(1e-9)) for track, total in sums.items()]
        return trimmed_tubes(video, tracks, self.labels, trim, fps)

    def _crops(self, seen: Followed) -> Iterator[tuple[Crop, tuple[float, float]]]:
        """Those worth judging, with how clearly each actor is seen, and how large it is beside its neighbours."""
        length, spans = max(2, round(self._seconds * seen.fps)), np.array([one.frames[[0, -1]] for one in seen.tracks])
        for track in (track for track in seen.tracks if len(track.frames) >= _LEAST_SECONDS * seen.fps):
            total = len(track.frames)
            count = round(2 * total / length) - 1 if 2 * total > 3 * length else 0
            starts = np.linspace(0, max(0, total - length), count).round().astype(int).tolist()
            for part in [slice(start, start + length) for start in starts] or [slice(0, total)]:
                first, last = track.frames[part][[0, -1]]
                others = (seen.tracks[at] for at in np.flatnonzero((spans[:, 0] <= last) & (spans[:, 1] >= first)))
                own, *rest = (_summary(one, one.during(first, last)) for one in (track, *others))
                near = [other for other in rest if np.abs(other.centre - own.centre).max() < max(other.side, own.side)]
                relative_area = min(1, own.area / max(other.area * other.presence + 1e-9 for other in near))
                if (
                    own.presence > _LEAST_PRESENCE
                    and relative_area > _LEAST_RELATIVE_AREA
                    and own.side > _LEAST_SIDE_PIXELS
                ):
                    yield Crop(track, part, seen.size, self._share), (own.presence, relative_area)


@dataclass(frozen=True)
class _Summary:
    centre: np.ndarray
    side: float
    area: float
    presence: float


def _summary(track: Track, part: slice) -> _Summary:
    boxes = track.boxes[part].mean(axis=0)
    sides = boxes[2:] - boxes[:2] + 1
    return _Summary((boxes[:2] + boxes[2:]) / 2, sides.max(), sides.prod(), float(track.values[part].mean()))

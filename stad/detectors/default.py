"""The default detector: matched queries say where each actor is, and the TATs inside that tube what they do."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import linear_sum_assignment
from torch import nn

from tats.errors import TatsError
from tats.models.model import TokenShape
from tats.runtime.progress import progress_bar
from tats.sources import ClipSource
from tats.sources.origins import source_video
from tats.stad.annotations.annotated import Annotated, Targets
from tats.stad.detectors.classifier import MOMENTS, Classifier, TrainingTubes
from tats.stad.detectors.describe import Describer
from tats.stad.detectors.detector import Found, Window, followed
from tats.stad.detectors.refiner import Refiner, actor_rows
from tats.stad.tubes.actors import Actor, box_overlap
from tats.stad.tubes.following import Follower
from tats.stad.tubes.in_tube import InTube, prominence, tubes_of
from tats.stad.tubes.trimming import Trim, trimmed_tubes
from tats.stad.tubes.tube import interpolated
from tats.store import Clip, FeatureSet, Queries, Store
from tats.train.loop import Schedule

MOST_WINDOWS = 5000
"""Training takes a sample of a larger set: the ridge's cost grows with the cube."""
_MOST_BYSTANDERS, _CALIBRATION_WINDOWS = 2, 600
_LEAST_OVERLAP = 0.3


def _at_moments(values: np.ndarray) -> np.ndarray:
    return np.interp(np.linspace(0, 1, MOMENTS), np.linspace(0, 1, len(values)), values).astype(np.float32)


def _moment_cues(tubes: Sequence[InTube]) -> torch.Tensor:
    """[actors, MOMENTS, 3]: how clearly a person, and how busy, beside its own peak and outright."""
    cues = []
    for tube in tubes:
        busy = _at_moments(gaussian_filter1d(tube.clip.flow[..., 4].sum(axis=1), 1.0, mode="nearest"))
        cues.append(
            np.column_stack(
                [_at_moments(tube.actor.presence), np.sqrt(busy / (busy.max() + 0.01)), np.log(busy + 0.01)]
            )
        )
    return torch.from_numpy(np.stack(cues))


@dataclass(frozen=True)
class _Seen:
    """A training window's actors, with the annotated tube that each is, or -1."""

    video: str
    window: str
    actors: list[Actor]
    matches: np.ndarray
    targets: Targets


def _matched(actors: Sequence[Actor], targets: Targets) -> np.ndarray:
    overlap = box_overlap(np.stack([actor.boxes for actor in actors])[:, None], targets.boxes) * targets.present
    overlap = overlap.sum(axis=2) / targets.present.sum(axis=1).clip(1)
    matches = np.full(len(actors), -1)
    for actor, target in zip(*linear_sum_assignment(overlap, maximize=True), strict=True):
        if overlap[actor, target] >= _LEAST_OVERLAP:
            matches[actor] = target
    return matches


class DefaultDetector(nn.Module):
    least_score = 0.1

    def __init__(
        self,
        labels: Sequence[str],
        shape: TokenShape,
        query_channels: int,
        encoders: Sequence[FeatureSet] = (),
        width: int = 0,
    ) -> None:
        """`width` is the description's, which training finds."""
        super().__init__()
        self.labels = list(labels)
        self.refiner, self.describer = Refiner(query_channels), Describer(shape, encoders)
        self.classifier = Classifier(width, len(labels))

    @torch.no_grad()
    def boxes(self, actor: Actor) -> np.ndarray:
        return np.asarray(self.refiner(actor_rows(actor)).numpy())

    def find(self, video: ClipSource, windows: Iterable[Window], trim: Trim) -> Found:
        seen = followed(windows, self._scored)
        tubes = trimmed_tubes(video.id, seen.tracks, self.labels, trim, seen.fps)
        return Found(tubes, tubes)

    def _scored(self, window: Queries, clip: Clip, actors: Sequence[Actor]) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        tubes = tubes_of(clip, window, actors)
        classes, acting = self.classifier(
            self.describer(tubes), torch.tensor(prominence(tubes)).float(), _moment_cues(tubes)
        )
        moments = np.linspace(0, MOMENTS - 1, len(window.frame_indices))
        acting_by_frame = interpolated(moments, np.arange(MOMENTS), acting.numpy().T).T
        return zip(map(self.boxes, actors), acting_by_frame[..., None] * classes.numpy()[:, None], strict=True)

    def learn(self, data: Annotated, clips: Store, schedule: Schedule) -> int:
        """Returns how many annotated tubes, counted in each window, no person in the queries overlaps."""
        order = np.random.default_rng(schedule.seed).permutation(len(windows := data.windows))
        windows = [windows[number] for number in order[:MOST_WINDOWS]]
        seen, annotated = [], 0
        with progress_bar(len(windows), "Finding actors", "clip", show=schedule.progress) as bar:
            for video, name in windows:
                window = data.store[name]
                actors, targets = Follower()(window, clips[name]), data.targets(video, window)
                if actors:
                    seen.append(_Seen(video, name, actors, _matched(actors, targets), targets))
                annotated += len(targets.classes)
                bar.update()
        pairs = [
            (one, actor, match)
            for one in seen
            for actor, match in zip(one.actors, one.matches, strict=True)
            if match >= 0
        ]
        rows = [actor_rows(actor)[one.targets.present[match]] for one, actor, match in pairs]
        if not rows:
            raise TatsError(
                "No annotated box overlaps a person that DETR found. Check that boxes are in pixels, frames from 1."
            )
        wanted = [torch.from_numpy(one.targets.boxes[match][one.targets.present[match]]) for one, _, match in pairs]
        self.refiner.learn(rows, wanted, schedule)

        def tubes(count: int) -> Iterator[list[InTube]]:
            for one in seen[:count]:
                yield tubes_of(clips[one.window], data.store[one.window], one.actors)

        self.describer.fit(
            found[one.matches.argmax()] for found, one in zip(tubes(_CALIBRATION_WINDOWS), seen, strict=False)
        )
        footage = [
            data.store.fact(name, "group") or source_video(video.rpartition("/")[0], video) or data.content(video)
            for video, name in ((one.video, one.window) for one in seen)
        ]
        training = []
        with progress_bar(len(seen), "Describing", "clip", show=schedule.progress) as bar:
            for found, one, group in zip(
                tubes(len(seen)), seen, np.unique(footage, return_inverse=True)[1], strict=True
            ):
                training.append(self._training(found, one, int(group)))
                bar.update()
        joined = {
            name: torch.cat([getattr(one, name) for one in training]) for name in vars(training[0]) if name != "streams"
        }
        streams = [torch.cat(parts) for parts in zip(*(one.streams for one in training), strict=True)]
        training = [replace(training[0], streams=streams, **joined)]
        self.classifier = Classifier(sum(stream.shape[1] for stream in streams), len(self.labels))
        self.classifier.learn(training[0], len(self.describer.encoders))
        return annotated - len(pairs)

    def _training(self, tubes: Sequence[InTube], seen: _Seen, group: int) -> TrainingTubes:
        kept = [*np.flatnonzero(seen.matches >= 0), *np.flatnonzero(seen.matches < 0)[:_MOST_BYSTANDERS]]
        matches, targets = seen.matches[kept], seen.targets
        acting = [
            _at_moments(targets.present[match]) if match >= 0 else np.zeros(MOMENTS, np.float32) for match in matches
        ]
        return TrainingTubes(
            streams=self.describer([tubes[number] for number in kept]),
            prominence=torch.tensor(prominence(tubes)[kept]).float(),
            moments=_moment_cues(tubes)[kept],
            classes=torch.from_numpy(np.append(targets.classes, -1)[matches]),
            acting=torch.from_numpy(np.stack(acting)),
            groups=torch.full((len(kept),), group),
        )

"""Embeds actors' crops for the recogniser. Of the motion in a crop, only the actor's own counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch

from tats.models.default import DefaultModel
from tats.models.points.camera import analyse_motion
from tats.models.points.motion import MovingTats
from tats.models.points.moving_tokens import pooled_units
from tats.models.stillness import Stir
from tats.predict import Recognizer
from tats.predict.clips.comparing import Embedded
from tats.runtime.hardware import on_each_core
from tats.sources import ClipSource
from tats.stad.tubes.crops import Crop, read_crops
from tats.stad.tubes.in_tube import in_tube


@dataclass(frozen=True)
class CloseUp:
    crop: Crop
    embedded: Embedded
    flow_share: float
    """The share of the crop's motion that is the actor's."""


def close_ups_of(recognizer: Recognizer, video: ClipSource, crops: Sequence[Crop], fps: float) -> Iterator[CloseUp]:
    embedder = recognizer.embedder

    @torch.no_grad()
    def embedded(given: tuple[Crop, np.ndarray]) -> CloseUp:
        crop, frames = given
        rate = fps * len(frames) / len(crop.track.frames[crop.part])
        if not recognizer.examples:
            return CloseUp(crop, embedder.of_frames(frames, rate), 1)
        clip, model = embedder.clip_of(frames, rate), embedder.model
        tube = in_tube(clip, analyse_motion(clip), np.arange(len(frames)) / rate, crop.actor)
        if not isinstance(model, DefaultModel):
            return CloseUp(crop, embedder.of_clips([tube.clip]), tube.flow_share)
        tats = MovingTats.stack([replace(tube.tats(), pooled=pooled_units(clip, model.encoders))])
        return CloseUp(crop, Embedded(model.embed(tats.to(embedder.device)), [Stir.of(tube.clip)]), tube.flow_share)

    embedder.load()
    return on_each_core(embedded, read_crops(video.path, video.fps, crops), embedder.device)

"""The stages that some settings call for."""

from tats.checkpoints.text import NO_READER
from tats.errors import TatsError
from tats.extract.encoders.stage import Encoder, EncoderStage, find_encoder
from tats.extract.settings import Settings
from tats.extract.stage import Stage
from tats.extract.trackers.stage import tracker_stage


def distinct_encoders(settings: Settings) -> list[Encoder]:
    """Fails before any work if one cannot be had."""
    first, *later = settings.backbones
    distinct: dict[str, Encoder] = {}
    for encoder in (find_encoder(first, settings.image_size), *map(find_encoder, later)):
        distinct.setdefault(encoder.checkpoint.sha256, encoder)
    return list(distinct.values())


def clip_stages(settings: Settings) -> list[Stage]:
    """The tracker, then each encoder."""
    encoders = [EncoderStage(one, settings, first=not place) for place, one in enumerate(distinct_encoders(settings))]
    return [tracker_stage(settings), *encoders]


def text_stages(settings: Settings) -> list[Stage]:
    """Pooled vectors alone, from each encoder that reads text."""
    if reading := [encoder for encoder in distinct_encoders(settings) if encoder.family.reads_text]:
        return [EncoderStage(encoder, settings, first=False) for encoder in reading]
    raise TatsError(NO_READER)

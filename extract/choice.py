"""The stages that some settings call for."""

from tats.checkpoints.text import NO_READER, READ_TEXT
from tats.errors import TatsError
from tats.extract.encoders.stage import EncoderStage, find_encoder
from tats.extract.settings import Settings
from tats.extract.stage import Stage
from tats.extract.trackers.stage import tracker_stage


def clip_stages(settings: Settings) -> list[Stage]:
    """The tracker, then each encoder once. Fails before any work if one cannot be had."""
    first, *later = settings.backbones
    encoders = [find_encoder(first, settings.image_size), *map(find_encoder, later)]
    distinct: dict[str, Stage] = {}
    for encoder in encoders:
        distinct.setdefault(encoder.checkpoint.sha256, EncoderStage(encoder, settings, first=not distinct))
    return [tracker_stage(settings), *distinct.values()]


def text_stages(settings: Settings) -> list[Stage]:
    """Pooled vectors alone, from each encoder that reads text."""
    encoders = {encoder.checkpoint.sha256: encoder for encoder in map(find_encoder, settings.backbones)}.values()
    if reading := [encoder for encoder in encoders if encoder.model_type in READ_TEXT]:
        return [EncoderStage(encoder, settings, first=False) for encoder in reading]
    raise TatsError(NO_READER)

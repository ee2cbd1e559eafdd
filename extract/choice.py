"""The stages that some settings call for."""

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

"""Gives the weights of a detector in format 1 their places beside today's streams."""

import torch

from tats.models.model import TokenShape
from tats.models.points.moving_tokens import blank_tats
from tats.models.streams import Evidence
from tats.models.streams.actor import ActorModel
from tats.stad.detectors.tube_streams import IN_TUBE

_FORMAT_1 = (
    *("scene_course", "actor_course", "track_course", "directions", "rising_course", "turns", "jolts", "limbs"),
    *("pace", "shape", "limbs_by_height", "flow_by_height", "bounce"),
)


def upgraded(weights: dict[str, torch.Tensor], shape: TokenShape) -> dict[str, torch.Tensor]:
    """Streams that are gone lose their weights, and new ones get none."""
    if "describer.few_shot.prior" not in weights:
        return weights
    matrix, blank = weights["classifier.weights"], Evidence(blank_tats(shape, 0))
    widths = {name.partition("/")[0]: describe(blank).numel() for name, describe in IN_TUBE.items()}
    sizes = [widths.get(name, 3 * shape.channels) for name in _FORMAT_1]
    *parts, in_box = matrix.split([*sizes, len(matrix) - sum(sizes)])
    old = dict(zip(_FORMAT_1, parts, strict=True))
    new = [old.get(name, torch.zeros(width, matrix.shape[1])) for name, width in widths.items()]
    gone = ("describer.few_shot.", "describer.people.parts")
    kept = {f"describer.people.{name}": value for name, value in ActorModel(shape.channels).state_dict().items()}
    kept |= {name: value for name, value in weights.items() if not name.startswith(gone)}
    return kept | {"classifier.weights": torch.cat([*new, in_box])}

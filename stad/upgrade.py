"""Gives the weights of a detector in format 1 their places beside today's streams."""

import torch

from tats.models.model import TokenShape
from tats.models.moving_tokens import blank_tats
from tats.models.streams import Evidence
from tats.stad.describe import IN_TUBE


def upgraded(weights: dict[str, torch.Tensor], shape: TokenShape) -> dict[str, torch.Tensor]:
    """Streams that are gone lose their weights, and new ones get none."""
    if "describer.few_shot.prior" not in weights:
        return weights
    course = 3 * shape.channels
    widths = {
        "scene change/1": course,
        "actor change/1": course,
        "gone": 2 * course + 5 * shape.channels + 542,
        "limbs by height/1": 96,
        "flow by height/1": 176,
        "gone too": 81,
    }
    matrix, blank = weights["classifier.weights"], Evidence(blank_tats(shape, 0))
    *parts, in_box = matrix.split([*widths.values(), len(matrix) - sum(widths.values())])
    old = dict(zip(widths, parts, strict=True))
    new = [old.get(name, torch.zeros(describe(blank).numel(), matrix.shape[1])) for name, describe in IN_TUBE.items()]
    kept = {name: value for name, value in weights.items() if not name.startswith("describer.few_shot.")}
    return kept | {"classifier.weights": torch.cat([*new, in_box])}

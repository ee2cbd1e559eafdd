"""The encoders that tats can run. Importing this does not import torch."""

from tats.checkpoints.encoders import dinov2, siglip, vjepa2, xclip
from tats.checkpoints.encoders.family import Family
from tats.checkpoints.folder import ModelFolder, find_model
from tats.errors import TatsError

FAMILIES = (dinov2.FAMILY, siglip.FAMILY, xclip.FAMILY, vjepa2.FAMILY)


def find_backbone(name: str) -> ModelFolder:
    return find_model("backbone", name, {short: hub for family in FAMILIES for short, hub in family.models.items()})


def family_of_type(model_type: str, backbone: str) -> Family:
    for family in FAMILIES:
        if model_type in family.model_types:
            return family
    *most, last = (family.title for family in FAMILIES)
    raise TatsError(
        f"The backbone {backbone} is a {model_type} model; choose {', '.join(most)} or {last}, such as dinov2-base."
    )


def family_of(checkpoint: ModelFolder) -> Family:
    return family_of_type(checkpoint.config["model_type"], checkpoint.name)

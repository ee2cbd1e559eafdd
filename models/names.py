"""Lets class names, read as text, speak beside the examples.

Names count only as far as they fit the examples. Names that say nothing, or the wrong thing, then change little.

Shapes: E episodes, Q queries, S support clips, W classes.
"""

import re
from collections.abc import Sequence

import torch
from torch.nn import functional

from tats.checkpoints.encoders import find_backbone
from tats.checkpoints.text import NO_READER, embed_text, has_known_word
from tats.errors import TatsError
from tats.models.encoders import PooledEncoder, family

TEXT_SCALE = 100
"""What both encoders multiply their cosines by, near enough."""
_SENTENCE = "a video of a person {}"


def spoken(label: str) -> str:
    """A label's words. Numbers and single letters only tell classes apart, as in c1 or wave2."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", label)
    return " ".join(word for word in re.findall(r"[^\W\d_]+", spaced) if len(word) > 1 or not word.isascii()).lower()


def readers(encoders: Sequence[PooledEncoder]) -> list[PooledEncoder]:
    return [encoder for encoder in encoders if family(encoder.features).reads_text]


def name_vectors(labels: Sequence[str], encoders: Sequence[PooledEncoder], *, trusted: bool = False) -> torch.Tensor:
    """[W, the encoders' channels]. Its product with a clip's pooled unit vectors is the mean of their scores.

    Unless they are `trusted`, labels that are mostly not words give zeros.
    """
    if not (reading := readers(encoders)):
        raise TatsError(NO_READER)
    words = [spoken(label) for label in labels]
    distinct, parts = sorted(set(words)), []
    for encoder in encoders:
        vectors = torch.zeros(len(distinct), encoder.channels)
        if encoder in reading and len(distinct) > 1:
            checkpoint = find_backbone(encoder.backbone)
            if checkpoint.sha256 != encoder.features.settings["weights_sha256"]:
                raise TatsError(f"The weights of {encoder.backbone} have changed. Run the extraction again.")
            if trusted or 2 * sum(has_known_word(one, checkpoint) for one in distinct) >= len(distinct):
                vectors = torch.tensor(embed_text([_SENTENCE.format(one) for one in distinct], encoder.backbone))
        parts.append(vectors[[distinct.index(one) for one in words]])
    return TEXT_SCALE * torch.cat(parts, dim=1) / len(reading)


def name_logits(
    of_queries: torch.Tensor, of_supports: torch.Tensor, support_class: torch.Tensor, trust: torch.Tensor
) -> torch.Tensor:
    """[E, Q, W] from each name's score for the queries [E, Q, W] and for the support clips [E, S, W].

    `trust` is the logarithm of the most that names count, how steeply that falls as they fit less well, and where.
    """
    members = functional.one_hot(support_class, of_supports.shape[2]).to(of_supports.dtype)
    # Some names suit every clip of a setting better than others do.
    usual = ((members / members.sum(dim=0)).mean(dim=1) @ of_supports)[:, None]
    contrast = of_supports - usual
    contrast = contrast - contrast.mean(dim=2, keepdim=True)
    deviation = contrast.square().mean(dim=(1, 2)).sqrt() + 1e-3
    # In deviations of what names given at random would reach. More clips of a class tell little more of its name.
    fit = (contrast * members / members.sum(dim=0)).sum(dim=(1, 2)) / deviation / members.shape[1] ** 0.5
    most, steepness, middle = trust
    return (most.exp() * torch.sigmoid(steepness * (fit - middle)))[:, None, None] * (of_queries - usual)

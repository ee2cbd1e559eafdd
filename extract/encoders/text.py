"""An encoder's text side."""

from collections.abc import Sequence

import numpy as np

from tats.errors import TatsError
from tats.extract.encoders.stage import find_encoder


def embed_text(texts: Sequence[str], backbone: str) -> np.ndarray:
    """float32 unit vectors [texts, channels], to compare with the backbone's pooled vectors by their cosine."""
    encoder = find_encoder(backbone)
    if not encoder.family.reads_text:
        raise TatsError(f"The backbone {encoder.checkpoint.name} reads no text. Choose siglip2-base or xclip-base.")
    if isinstance(texts, str) or not texts:
        raise TatsError(f"texts is {texts!r}; give a list of at least one.")
    import torch

    from tats.extract.encoders.model import load_network
    from tats.extract.encoders.pretrained import Pretrained

    network = load_network(encoder, torch.device("cpu"), "float32")
    assert isinstance(network, Pretrained)
    return np.asarray(network.text_vectors(texts).numpy())

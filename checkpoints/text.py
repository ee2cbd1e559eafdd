"""An encoder's text side."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from tats.checkpoints.encoders import family_of, find_backbone
from tats.checkpoints.folder import ModelFolder
from tats.errors import TatsError

NO_READER = "Class names need an encoder that reads text. Extract or predict with --backbone xclip-base too."
_AT_ONCE, _LONG_PIECE = 64, 3.2


@lru_cache(maxsize=2)
def _tokenizer(checkpoint: ModelFolder) -> Any:
    import transformers

    transformers.utils.logging.set_verbosity_error()
    return transformers.AutoTokenizer.from_pretrained(checkpoint.folder, trust_remote_code=False)


_model = lru_cache(maxsize=2)(ModelFolder.load_model)


def has_known_word(text: str, checkpoint: ModelFolder) -> bool:
    """A tokenizer keeps the words that it knows in one piece or a few long ones, and crumbles others."""
    counts = ((len(word), len(_tokenizer(checkpoint).tokenize(f" {word}"))) for word in text.split())
    return any(pieces == 1 or letters >= _LONG_PIECE * pieces for letters, pieces in counts) or not text.isascii()


def embed_text(texts: Sequence[str], backbone: str) -> np.ndarray:
    """float32 unit vectors [texts, channels], to compare with the backbone's pooled vectors by their cosine."""
    checkpoint = find_backbone(backbone)
    if not family_of(checkpoint).reads_text:
        raise TatsError(f"The backbone {checkpoint.name} reads no text. Choose siglip2-base or xclip-base.")
    if isinstance(texts, str) or not texts:
        raise TatsError(f"texts is {texts!r}; give a list of at least one.")
    import torch

    tokenizer, model = _tokenizer(checkpoint), _model(checkpoint)
    # SigLIP was trained on lower case, padded to its full length, and pools the last token.
    length = model.config.text_config.max_position_embeddings
    lowered = [text.lower() for text in texts]
    ids = tokenizer(lowered, padding="max_length", truncation=True, max_length=length, return_tensors="pt")["input_ids"]
    with torch.inference_mode():
        vectors = torch.cat([model.get_text_features(input_ids=some).pooler_output for some in ids.split(_AT_ONCE)])
    return np.asarray(torch.nn.functional.normalize(vectors, dim=-1).numpy())

"""SigLIP and SigLIP 2 (Tschannen et al., 2025), at a fixed size."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from tats.checkpoints.encoders.family import Family, Unrelated

if TYPE_CHECKING:
    from torch import Tensor


def _encode(model: Any, clips: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    vision = model.vision_model
    tokens = vision.post_layernorm(vision.encoder(vision.embeddings(clips[:, 0])).last_hidden_state)
    # Its head puts tokens before pictures. Unless they lie so in memory, its products are very slow.
    pooled = vision.head(tokens.transpose(0, 1).contiguous().transpose(0, 1))
    return tokens, pooled, pooled


FAMILY = Family(
    title="SigLIP",
    model_types=("siglip",),
    models={"siglip2-base": "google/siglip2-base-patch16-224"},
    encode=_encode,
    unrelated=Unrelated(scene=0.69, layout=0.16, pooled=0.69),
    reads_text=True,
)

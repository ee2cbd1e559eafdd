"""Attention, by whichever way is faster on the device."""

import torch
from torch.nn import functional


def attend(
    query: torch.Tensor, key: torch.Tensor, value: torch.Tensor, keys: torch.Tensor | None = None
) -> torch.Tensor:
    """Of [sequences, heads, length, width]. `keys` [sequences, length] says which tokens may be attended to."""
    allowed = None if keys is None else keys[:, None, None]
    if not (query.device.type == "cpu" and query.dtype == torch.bfloat16):
        return functional.scaled_dot_product_attention(query, key, value, attn_mask=allowed)
    # torch's fused kernel gains nothing from a CPU's bfloat16. Two plain products are over twice as fast.
    # Centring the keys leaves the softmax as it is, and the scores smaller and so less rounded.
    scores = (query * query.shape[-1] ** -0.5) @ (key - key.mean(dim=2, keepdim=True).detach()).mT
    if allowed is not None:
        scores += torch.where(allowed, 0, -torch.inf).to(scores.dtype)
    return scores.softmax(dim=-1) @ value

"""DETR's set loss: a one-to-one assignment in each frame, then cross-entropy, L1 and generalised IoU.

Shapes: F frames, N queries, M annotated tubes, C classes. Boxes are centres and sizes in fractions of the frame.
"""

from collections.abc import Callable

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch.nn import functional

from tats.errors import TatsError

_L1_WEIGHT, _GIOU_WEIGHT, _NO_OBJECT_WEIGHT = 5.0, 2.0, 0.1


def overlaps(first: torch.Tensor, second: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """IoU and generalised IoU of boxes [..., 4] that broadcast."""
    (low, high), (other_low, other_high) = (
        (boxes[..., :2] - boxes[..., 2:] / 2, boxes[..., :2] + boxes[..., 2:] / 2) for boxes in (first, second)
    )

    def area(sides: torch.Tensor) -> torch.Tensor:
        return sides[..., 0] * sides[..., 1]

    shared = area((torch.minimum(high, other_high) - torch.maximum(low, other_low)).clamp_min(0))
    union = (area(first[..., 2:]) + area(second[..., 2:]) - shared).clamp_min(1e-12)
    hull = area(torch.maximum(high, other_high) - torch.minimum(low, other_low)).clamp_min(1e-12)
    return shared / union, shared / union - (hull - union) / hull


def box_loss(boxes: torch.Tensor, targets: torch.Tensor) -> torch.Tensor:
    return _L1_WEIGHT * (boxes - targets).abs().sum(dim=-1) + _GIOU_WEIGHT * (1 - overlaps(boxes, targets)[1])


@torch.no_grad()
def assign(
    logits: torch.Tensor, boxes: torch.Tensor, target_boxes: torch.Tensor, target_classes: torch.Tensor
) -> torch.Tensor:
    """(frame, query, target) [3, pairs]. A target class [F, M] of -1 marks an empty place."""
    chances = logits.softmax(dim=-1).gather(2, target_classes.clamp_min(0)[:, None].expand(-1, logits.shape[1], -1))
    costs = (box_loss(boxes[:, :, None], target_boxes[:, None]) - chances).cpu().numpy()
    if not np.isfinite(costs).all():
        raise TatsError("A prediction or a box is not a number. Check the annotations, and the store with --verify.")
    pairs = []
    for frame, present in enumerate((target_classes >= 0).cpu().numpy()):
        targets = np.flatnonzero(present)
        queries, chosen = linear_sum_assignment(costs[frame][:, targets])
        pairs.append(np.stack([np.full(len(queries), frame), queries, targets[chosen]]))
    return torch.from_numpy(np.concatenate(pairs, axis=1)).to(logits.device)


def set_loss(
    logits: torch.Tensor,
    queries: torch.Tensor,
    box_head: Callable[[torch.Tensor], torch.Tensor],
    target_boxes: torch.Tensor,
    target_classes: torch.Tensor,
) -> torch.Tensor:
    """From logits [F, N, C + 1] and the queries [F, N, D] behind them. Only assigned queries' boxes need gradients."""
    with torch.no_grad():
        boxes = box_head(queries)
    frame, query, target = assign(logits, boxes, target_boxes, target_classes)
    nothing = logits.shape[-1] - 1
    wanted = torch.full(logits.shape[:2], nothing, device=logits.device)
    wanted[frame, query] = target_classes[frame, target]
    weights = functional.pad(logits.new_ones(nothing), (0, 1), value=_NO_OBJECT_WEIGHT)
    placing = box_loss(box_head(queries[frame, query]), target_boxes[frame, target]).sum()
    return functional.cross_entropy(logits.flatten(0, 1), wanted.flatten(), weights) + placing / max(1, len(frame))

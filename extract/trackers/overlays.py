"""Paints out what blinks. From two frames alone, a counter's blocks cannot be told from blocks that move.

Shapes: F frames, R runs of one video's frames, L frames looked at in each.
"""

from collections.abc import Sequence

import numpy as np
import torch

from tats.extract.device import needed, upload
from tats.extract.filters import blur

_MOST_FRAMES = 64
_LEAST_RANGE = 24
_LEAST_SWITCHES = 2.5


def freeze_overlays(frames: torch.Tensor, run_lengths: Sequence[int]) -> torch.Tensor:
    """In place on [F, 3, side, side]: an overlay keeps its first look.

    Its pixels switch between two levels again and again. A moving edge leaves pixels half covered, and so at others.
    """
    lengths = np.array(run_lengths)
    starts, count = lengths.cumsum() - lengths, min(lengths.max(), _MOST_FRAMES)
    rows = starts[:, None] + np.arange(count) * lengths[:, None] // count
    grey = frames.mean(dim=1)[upload(rows, frames.device)]  # [R, L, side, side]
    low, high = grey.amin(dim=1, keepdim=True), grey.amax(dim=1, keepdim=True)
    spread, travelled = high - low, grey.diff(dim=1).abs_().sum(dim=1, keepdim=True)
    changing = spread > _LEAST_RANGE
    two_levels = changing & (grey.sub_((low + high) / 2).abs_().amin(dim=1, keepdim=True) > 0.4 * spread)
    only_switching = blur(two_levels.float(), 4) > 0.6 * blur(changing.float(), 4)
    blinking = only_switching & two_levels & (travelled > _LEAST_SWITCHES * spread)
    overlay = only_switching & (blur(blinking.float(), 16) > 1e-3) & (blur(changing.float(), 1) > 0.05)

    runs = upload(np.repeat(np.stack([np.arange(len(lengths)), starts]), lengths, axis=1), frames.device)
    some = needed(overlay.flatten(1).any(dim=1)[runs[0]])
    frames[some] = torch.where(overlay[runs[0, some]], frames[runs[1, some]], frames[some])
    return frames

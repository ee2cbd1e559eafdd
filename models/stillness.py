"""Whether a clip is too still, or too empty, to show what some examples do. Imports no torch.

Shapes: S examples, P patches, D channels.
"""

from dataclasses import dataclass

import numpy as np

from tats.store import Clip

STILL_MOTION = 3.0
"""Of the weights of three steps together. The stillest clips of real actions have twice that."""
_NOISE_WEIGHT, _USUAL_SHARE = 0.002, 0.7
_LIKE_ACTOR, _ACTOR_PATCHES = 0.45, 4


def flow_weights(flow: np.ndarray) -> np.ndarray:
    """[...] from samples of flow [..., 5], without a sensor's noise."""
    return np.asarray(np.sqrt((flow[..., 4] - _NOISE_WEIGHT).clip(0)))


def least_motion(of_examples: np.ndarray) -> float:
    """Below this, a clip or a moment is still and the examples are not. Small actors have little motion at best."""
    if (least := float(of_examples.min())) < STILL_MOTION / 10:
        return 0.0
    return min(0.3 * least, max(STILL_MOTION, 0.15 * least), 3 * STILL_MOTION)


def actor_share(examples: np.ndarray | None) -> float:
    """How much of a frame's side the examples' actors take, by their summaries. In some only a limb moves."""
    return _USUAL_SHARE if examples is None else float(np.clip(np.percentile(examples[:, 2], 75), 0.2, _USUAL_SHARE))


@dataclass(frozen=True)
class Stir:
    """What moves in one clip."""

    summary: np.ndarray
    """float32 [3 + D]: its mean motion, what three quarters of it stay below, and the size and look of what moves.

    The second is for examples: a long mark of rest has a twitch or two.
    """
    resting: np.ndarray | None = None
    """[P, D] unit tokens less their mean, if it is still."""

    @classmethod
    def of(cls, clip: Clip) -> "Stir":
        weights, frames = flow_weights(clip.flow), np.arange(len(clip.flow)) // clip.stride
        cells, steps = clip.patch_cells(clip.flow[..., :2] * clip.size), 3 * weights.sum(axis=1)
        tokens = clip.tokens.reshape(len(clip.tokens), -1, clip.codes.shape[-1])
        on_patches = np.zeros(tokens.shape[:2], np.float32)
        np.add.at(on_patches, (frames[:, None], cells), weights)
        look = np.tensordot(on_patches - on_patches.mean(axis=1, keepdims=True), tokens, 2) / len(steps)
        xy, shares = clip.flow[..., :2], (weights / (weights.sum() + 1e-9))[..., None]
        centres = (shares * xy).sum(axis=1, keepdims=True) / (shares.sum(axis=1, keepdims=True) + 1e-9)
        size = 3.5 * np.sqrt((shares * (xy - centres) ** 2).sum(axis=(0, 1))).max()
        summary = np.concatenate([[steps.mean(), np.percentile(steps, 75), size], look], dtype=np.float32)
        middle = tokens[len(tokens) // 2] - tokens[len(tokens) // 2].mean(axis=0)
        resting = middle / (np.linalg.norm(middle, axis=1, keepdims=True) + 1e-6)
        return cls(summary, resting if steps.mean() < STILL_MOTION else None)

    def shows_nothing(self, examples: np.ndarray) -> bool:
        """By the examples' summaries [S, 3 + D]. Beside still ones, a still clip must hold their kind of actor."""
        if self.summary[0] < least_motion(examples[:, :2]):
            return True
        if self.resting is None or examples[:, 0].max() < 5 * STILL_MOTION:
            return False
        actor = examples[:, 3:].mean(axis=0)
        return bool(np.sort(self.resting @ actor)[-_ACTOR_PATCHES:].mean() < _LIKE_ACTOR * np.linalg.norm(actor))

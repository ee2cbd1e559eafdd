"""How far an accuracy might move with other clips of the same classes."""

import numpy as np

from tats.train.data.episodes import Episodes, Pool
from tats.wilson import wilson


def interval_over_clips(pool: Pool, episodes: Episodes, guesses: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval, in percent.

    Its trials are the distinct clips, or fewer where leaving one clip out at a time shows that they vary more than
    independent trials would, as they do when a poor support clip spoils other clips' answers.
    """
    right = (guesses == episodes.classes[..., None]).mean(axis=(1, 2))
    clips = np.concatenate([episodes.support, episodes.query], axis=2).reshape(len(right), -1)
    share, variance = right.mean(), _jackknife_variance(pool, clips, right)
    trials = min(pool.origins[np.unique(clips)].distinct_count(), episodes.query.size)
    trials = min(trials, share * (1 - share) / variance) if variance > 0 else trials
    return wilson(share, trials)


def _jackknife_variance(pool: Pool, clips: np.ndarray, right: np.ndarray) -> float:
    """Class by class, from the episodes [E, clips] that lack each clip, less what the draw of episodes adds."""
    count, class_of = len(right), pool.class_of
    drawn = np.bincount(clips.ravel(), minlength=len(pool.ids))
    totals = np.bincount(clips.ravel(), np.repeat(right - right.mean(), clips.shape[1]), len(pool.ids))
    others = (count - drawn).clip(1)
    shifts = -totals / others
    shifts -= (np.bincount(class_of, shifts) / pool.sizes)[class_of]
    noise = right.var() * drawn * (count - drawn) / (count * others**2)
    return float(((shifts**2 - noise) * (1 - 1 / pool.sizes[class_of])).sum() + right.var() / count)

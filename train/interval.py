"""How far an accuracy, or the difference of two, might move with other episodes or other clips of the same classes."""

from dataclasses import dataclass

import numpy as np

from tats.runtime.wilson import wilson
from tats.train.data.episodes import Episodes, Pool


@dataclass(frozen=True)
class Difference:
    """One model's accuracy less another's on the same episodes, in points."""

    baseline: str | None
    """The other's run; None for the training-free model."""
    baseline_accuracy: float
    points: float
    ci95: float
    """Half the width of the 95% interval over episodes."""
    clips_interval: tuple[float, float]
    """A 95% interval that also covers the choice of clips."""


def over_episodes(values: np.ndarray) -> float:
    """Half the width of the 95% interval of the mean of [E]."""
    return round(float(1.96 * values.std(ddof=min(1, len(values) - 1)) / np.sqrt(len(values))), 2)


def _right(episodes: Episodes, guesses: np.ndarray) -> np.ndarray:
    """[E], the share of right answers."""
    return np.asarray((guesses == episodes.classes[..., None]).mean(axis=(1, 2)))


def difference(pool: Pool, episodes: Episodes, guesses: np.ndarray, others: np.ndarray, run: str | None) -> Difference:
    """Paired, so that what both find hard cancels. Over clips it is Student's interval on the jackknife's variance."""
    from scipy.special import stdtrit

    theirs, clips = 100 * _right(episodes, others), episodes.clips
    gains = 100 * _right(episodes, guesses) - theirs
    variance = max(_jackknife_variance(pool, clips, gains), gains.var() / len(gains))
    freedom = max(1, pool.origins[np.unique(clips)].distinct_count() - len(pool.classes))
    half = stdtrit(freedom, 0.975) * variance**0.5
    low, mean, high = (round(float(np.clip(gains.mean() + side * half, -100, 100)), 2) for side in (-1, 0, 1))
    return Difference(run, round(float(theirs.mean()), 2), mean, over_episodes(gains), (low, high))


def interval_over_clips(pool: Pool, episodes: Episodes, guesses: np.ndarray) -> tuple[float, float]:
    """Wilson's 95% interval, in percent.

    Its trials are the distinct clips, or fewer where leaving one clip out at a time shows that they vary more than
    independent trials would, as they do when a poor support clip spoils other clips' answers.
    """
    right, clips = _right(episodes, guesses), episodes.clips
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

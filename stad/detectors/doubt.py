"""Says when what an actor does is none of the classes. Most people in a video are bystanders."""

from dataclasses import dataclass

import numpy as np

from tats.predict.clips.comparing import Comparer
from tats.predict.prediction import Prediction

_LEAD_WEIGHT, _MOST_USUAL_LEAD, _MOST_EXTRA_LEAD, _FEWEST_TRIALS = 0.3, 5.0, 2.0, 4


@dataclass(frozen=True)
class Doubt:
    threshold: float | None = None
    """The match that a crop should reach."""
    usual_lead: float | None = None
    """The log odds of its own class that most examples reach when they are held out."""

    @classmethod
    def of(cls, comparer: Comparer) -> "Doubt":
        """Examples from one camera are very like each other, and no crop is framed quite as they are."""
        threshold = min(comparer.threshold, 1 - 0.79 * float((1 - comparer.threshold) ** 0.6))
        logits = comparer.held_out.logits
        right = logits[comparer.testable & (logits.argmax(axis=1) == comparer.labels)]
        if len(right) < _FEWEST_TRIALS or len(comparer.classes) < 2:
            return cls(threshold)
        return cls(threshold, min(_MOST_USUAL_LEAD, float(np.quantile([*map(_lead, right)], 0.25))))

    def chances(self, found: Prediction, labels: list[str]) -> np.ndarray:
        """An unknown action is often torn between classes, even where it is close to one of them."""
        assert found.scores
        scores = np.array([found.scores[label] for label in labels])
        if self.usual_lead is None or found.none is None or not scores.any():
            return scores
        gain = np.exp(_LEAD_WEIGHT * min(_lead(np.log(scores + 1e-30)) - self.usual_lead, _MOST_EXTRA_LEAD))
        return np.asarray(gain * scores / (gain * scores.sum() + found.none))


def _lead(logits: np.ndarray) -> float:
    *others, best = np.sort(logits).clip(-100)
    return float(best - np.logaddexp.reduce(others))

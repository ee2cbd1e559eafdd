"""Says when what an actor does is none of the classes. Most people in a video are bystanders."""

import numpy as np

from tats.models.names import name_vectors, spoken
from tats.predict import Recognizer
from tats.predict.calibration import log_softmax
from tats.predict.clips.comparing import Comparer, Embedded

_LEAD_WEIGHT, _MOST_USUAL_LEAD, _MOST_EXTRA_LEAD, _FEWEST_TRIALS = 0.3, 5.0, 2.0, 4
_IDLE = ("doing nothing", "standing", "watching", "talking", "walking by", "waiting", "doing something else")
_STEM_LETTERS = 4


class Doubt:
    def __init__(self, recognizer: Recognizer) -> None:
        self._recognizer, self._threshold, self._usual_lead = recognizer, None, None
        if recognizer.examples:
            self._threshold, self._usual_lead = _for_crops(recognizer.comparer), _usual_lead(recognizer.comparer)
        self._named = np.isin(recognizer.classes, recognizer.knowledge.only_named)
        self._texts = _with_idle(recognizer) if self._named.any() else None

    def chances(self, crop: Embedded) -> np.ndarray:
        """Of each of the recogniser's classes."""
        (found,) = self._recognizer.judged(crop, allow_none=False, none_below=self._threshold)
        assert found.scores
        scores = np.array([found.scores[label] for label in self._recognizer.classes])
        if self._usual_lead is not None and found.none is not None and scores.any():
            # An unknown action is often torn between classes, even where it is close to one of them.
            gain = np.exp(_LEAD_WEIGHT * min(_lead(np.log(scores + 1e-30)) - self._usual_lead, _MOST_EXTRA_LEAD))
            scores = gain * scores / (gain * scores.sum() + found.none)
        if self._texts is not None:
            logits = crop.vectors[:, -self._texts.shape[1] :].cpu().numpy() @ self._texts.T
            scores[self._named] *= np.exp(log_softmax(logits))[0, : len(scores)].sum()
        return scores


def _for_crops(comparer: Comparer) -> float:
    """Examples from one camera are very like each other, and no crop is framed quite as they are."""
    return min(comparer.threshold, 1 - 0.79 * float((1 - comparer.threshold) ** 0.6))


def _usual_lead(comparer: Comparer) -> float | None:
    """The log odds of its own class that most examples reach when they are held out."""
    logits = comparer.held_out.logits
    right = logits[comparer.testable & (logits.argmax(axis=1) == comparer.labels)]
    if len(right) < _FEWEST_TRIALS or len(comparer.classes) < 2:
        return None
    return min(_MOST_USUAL_LEAD, float(np.quantile([*map(_lead, right)], 0.25)))


def _with_idle(recognizer: Recognizer) -> np.ndarray:
    """The vectors of the classes' names, and then of what bystanders do. Alone, one of the names would always win."""
    known = recognizer.knowledge
    assert known.texts is not None
    stems = {word[:_STEM_LETTERS] for label in recognizer.classes for word in spoken(label).split()}
    others = np.array([phrase[:_STEM_LETTERS] not in stems for phrase in _IDLE])
    idle = name_vectors(_IDLE, known.setup.pooled_encoders, trusted=True).numpy()
    return np.concatenate([known.texts[: len(recognizer.classes)], idle[others]])


def _lead(logits: np.ndarray) -> float:
    *others, best = np.sort(logits).clip(-100)
    return float(best - np.logaddexp.reduce(others))

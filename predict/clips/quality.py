"""How good a recogniser is, by its own examples: each is judged by those of other recordings."""

from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from tats.predict.calibration import log_softmax
from tats.runtime.wilson import wilson

if TYPE_CHECKING:
    from tats.predict.clips.comparing import Comparer

_SURE, _LEAST_EXAMPLES, _WEAK = 0.7, 3, 70


@dataclass(frozen=True)
class Doubt:
    example: str
    label: str
    looks_like: str | None
    """None if it is unlike every other example."""
    score: float | None


@dataclass(frozen=True)
class ClassQuality:
    examples: int
    recordings: int
    accuracy: float | None
    """In percent; None if no other recording shows the class."""


@dataclass(frozen=True)
class Quality:
    classes: dict[str, ClassQuality]
    accuracy: float | None = None
    interval: tuple[float, float] | None = None
    """95%, in percent. Examples of one recording count as less than independent."""
    tested: int = 0
    held_out: str = "recording"
    """Or "mark", where there is only one recording. New recordings will then do worse."""
    confusions: list[tuple[str, str, int]] = field(default_factory=list)
    """The label, what it was taken for, and how often; the commonest first."""
    doubtful: list[Doubt] = field(default_factory=list)
    needs_more: list[str] = field(default_factory=list)
    """Classes, the neediest first."""
    threshold: float | None = None
    """The match below which a clip is "none of these"."""
    moment_accuracy: float | None = None
    """The same test of the moments that events are made of, as a mean over the classes."""


def judge(comparer: "Comparer") -> Quality:
    names, labels, tested, held = comparer.classes, comparer.labels, comparer.testable, comparer.held_out
    guesses, examples = held.logits.argmax(axis=1), comparer.examples
    right = tested & (guesses == labels)
    if len(names) == 1:
        right &= held.match >= comparer.threshold
    classes = {
        name: ClassQuality(
            int(own.sum()),
            len({examples[place].family for place in np.flatnonzero(own).tolist()}),
            round(100 * float(right[own & tested].mean()), 1) if (own & tested).any() else None,
        )
        for name, own in zip(names, labels == np.arange(len(names))[:, None], strict=True)
    }
    doubtful = []
    for place in np.flatnonzero(tested).tolist():
        score = float(np.exp(log_softmax(held.logits[place]).max()))
        if guesses[place] != labels[place] and score >= _SURE:
            doubtful.append(Doubt(examples[place].name, names[labels[place]], names[guesses[place]], round(score, 2)))
        elif held.match[place] < min(0.1, comparer.threshold):
            doubtful.append(Doubt(examples[place].name, names[labels[place]], None, None))
    wrong = Counter((names[labels[at]], names[guesses[at]]) for at in np.flatnonzero(tested & (guesses != labels)))
    needy = [name for name, one in classes.items() if one.examples < _LEAST_EXAMPLES or (one.accuracy or 0) < _WEAK]
    return Quality(
        classes,
        round(100 * float(right[tested].mean()), 1) if tested.any() else None,
        interval_over_families(right[tested], comparer.families[tested]) if tested.any() else None,
        int(tested.sum()),
        "recording" if len({example.family for example in examples}) > 1 else "mark",
        [(*pair, times) for pair, times in wrong.most_common()],
        sorted(doubtful, key=lambda doubt: -(doubt.score or 0)),
        sorted(needy, key=lambda name: (classes[name].accuracy or 0, classes[name].examples)),
        comparer.threshold,
    )


def interval_over_families(right: np.ndarray, families: np.ndarray) -> tuple[float, float]:
    """Its trials are fewer than the answers where whole families go right or wrong together."""
    numbers = np.unique(families, return_inverse=True)[1]
    share, count = float(right.mean()), int(numbers.max()) + 1
    variance = (np.bincount(numbers, right - share) ** 2).sum() / len(right) ** 2 * count / max(1, count - 1)
    # A few families can agree by luck, so some kinship within them is always assumed.
    trials = len(right) / (1 + 0.1 * (len(right) / count - 1))
    return wilson(share, min(trials, share * (1 - share) / variance) if variance > 1e-12 else trials)

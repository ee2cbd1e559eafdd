"""Scores each new clip against the examples and the class names, on its own.

Shapes: Q queries, S examples, W classes, M streams.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch

from tats.models.model import FewShotModel
from tats.models.stillness import Stir
from tats.predict.calibration import log_softmax
from tats.predict.examples import Example
from tats.predict.prediction import Prediction, ranked
from tats.train.scoring import all_similarities

_MOST_FOLDS, _FOLDS_OF_MANY, _MANY_EXAMPLES = 40, 5, 300
# Fitted on the accuracy suite with a third of the classes withheld. Evidence is -log(1 - match).
_HEAD_EVIDENCE, _ABOVE_OTHERS, _USUAL_DEVIATION, _PRIOR_TRIALS, _STEEPNESS = 2.0, 0.3, 0.15, 4, 4.0
_ALONE = 0.1
"""The usual evidence for a single class, to which no head adds any."""
_MOST_EVIDENCE = 3.0
"""Examples that are nearly copies of each other must not refuse all that is not one."""
_UNRELATED_SHARE = 0.45
"""With one class: how alike unrelated clips are, as a share of a clip's likeness to itself."""


@dataclass(frozen=True)
class Embedded:
    vectors: torch.Tensor  # [Q, the model's width]
    stirs: Sequence[Stir]

    @property
    def motion(self) -> np.ndarray:
        return np.stack([stir.summary for stir in self.stirs])


@dataclass(frozen=True)
class Judged:
    logits: np.ndarray
    """[Q, W]; -inf for a class that none of the examples at hand has."""
    match: np.ndarray  # [Q], with the likeliest class
    nearest: np.ndarray  # [Q], an example of that class


def _evidence(match: np.ndarray | float) -> np.ndarray:
    return np.asarray(-np.log(np.clip(1 - match, 0.02, None)))


class Comparer:
    def __init__(
        self,
        model: FewShotModel,
        examples: Sequence[Example],
        embedded: Embedded,
        texts: np.ndarray | None = None,
        only_named: Sequence[str] = (),
        names: bool = True,
    ) -> None:
        """`texts` has a vector for each class, those with examples first. With `names`, theirs count too."""
        self._model, self.examples, self._support, self._only_named = model, examples, embedded.vectors, only_named
        self.classes = sorted({example.label for example in examples})
        self.labels = np.searchsorted(self.classes, [example.label for example in examples])
        self._motion, self._names = embedded.motion, names
        self._texts = None if texts is None else torch.tensor(texts, device=self._support.device)
        self._among = all_similarities(model, self._support, self._support)

    def _read(self, vectors: torch.Tensor) -> torch.Tensor:
        assert self._texts is not None
        return vectors[:, -self._texts.shape[1] :] @ self._texts.T

    @torch.no_grad()
    def _judged(self, vectors: torch.Tensor, across: torch.Tensor, used: np.ndarray) -> Judged:
        """By the examples at the places `used`. `across` is [Q, S, M]."""
        present, numbers = np.unique(self.labels[used], return_inverse=True)
        classes, model = torch.from_numpy(numbers).to(across.device), self._model
        across, among = across[None, :, used], self._among[None, used][:, :, used]
        logits = model.logits(across, among, classes)[0] if len(present) > 1 else across[0, :, :1, 0] * 0
        head = model.head_scores(logits, among, classes)
        if self._texts is not None and self._names and len(present) > 1:
            of_queries, of_supports = (self._read(one)[None, :, present] for one in (vectors, self._support[used]))
            logits = logits + model.named(of_queries, of_supports, classes)[0]

        across, among = (one[0] for one in model.likeness(across, among, classes))
        best, others = logits.argmax(dim=1, keepdim=True), classes[:, None] != classes
        unrelated = among[others].mean() if len(present) > 1 else _UNRELATED_SHARE * among.diagonal().mean()
        similarity, nearest = across.masked_fill(classes != best, -1).max(dim=1)
        remaining = 1 - (similarity - unrelated) / (among.diagonal()[nearest] - unrelated).clamp_min(1e-6)
        match = 1 - remaining * (-_HEAD_EVIDENCE * head.gather(1, best)[:, 0].relu()).exp()
        whole = np.full((len(logits), len(self.classes)), -np.inf)
        whole[:, present] = logits.cpu().numpy()
        return Judged(whole, match.clamp(-1, 1).cpu().numpy(), used[nearest.cpu().numpy()])

    @cached_property
    def families(self) -> np.ndarray:
        """[S]. Marks that are all of one recording can only test each other."""
        numbers = np.unique([example.family for example in self.examples], return_inverse=True)[1]
        return numbers if numbers.any() else np.arange(len(numbers))

    @cached_property
    def held_out(self) -> Judged:
        """Each example, by those of other families."""
        count = len(self.examples)
        folds = self.families % (_MOST_FOLDS if count <= _MANY_EXAMPLES else _FOLDS_OF_MANY)
        whole = Judged(np.full((count, len(self.classes)), -np.inf), np.zeros(count), np.arange(count))
        for fold in np.unique(folds) if folds.any() else ():
            own = np.flatnonzero(folds == fold)
            judged = self._judged(self._support[own], self._among[own], np.flatnonzero(folds != fold))
            for values, part in zip(vars(whole).values(), vars(judged).values(), strict=True):
                values[own] = part
        return whole

    @cached_property
    def testable(self) -> np.ndarray:
        """bool [S]: whether another family shows its class."""
        return np.asarray(np.isfinite(self.held_out.logits[np.arange(len(self.labels)), self.labels]))

    @cached_property
    def threshold(self) -> float:
        """The match that most examples reach in their class when they are held out.

        With few to hold out, it is a little above the match between examples of different classes.
        """
        classes = torch.from_numpy(self.labels).to(self._among.device)
        among = self._model.likeness(self._among[None], self._among[None], classes)[1][0].detach().cpu().numpy()
        usual = _ALONE
        if (others := self.labels[:, None] != self.labels).any():
            unrelated = among[others].mean()
            nearest = np.where(others, among, -1).max(axis=1)
            between = (nearest - unrelated) / (among.diagonal() - unrelated).clip(1e-6)
            usual = _ABOVE_OTHERS + _evidence(between).mean()
        right = self.testable & (self.held_out.logits.argmax(axis=1) == self.labels)
        if count := len(known := _evidence(self.held_out.match[right])):
            deviation = np.sqrt((count * known.var() + 2 * _USUAL_DEVIATION**2) / (count + 2))
            usual = (count * (known.mean() - deviation) + _PRIOR_TRIALS * usual) / (count + _PRIOR_TRIALS)
        return round(float(1 - np.exp(-min(usual, _MOST_EVIDENCE))), 3)

    def __call__(self, query: Embedded, *, allow_none: bool, threshold: float | None = None) -> list[Prediction]:
        """The classes that are only named get what the text alone gives them, and the examples divide the rest."""
        across = all_similarities(self._model, query.vectors, self._support)
        judged = self._judged(query.vectors, across, np.arange(len(self.labels)))
        still = np.array([stir.shows_nothing(self._motion) for stir in query.stirs])
        scores = np.exp(log_softmax(judged.logits * ~still[:, None]))
        match, none = np.where(still, np.minimum(judged.match, 0), judged.match), None
        if allow_none or threshold is not None or len(self.classes) + len(self._only_named) == 1:
            threshold = self.threshold if threshold is None else threshold
            none = 1 / (1 + np.exp(_STEEPNESS * (_evidence(match) - _evidence(threshold))))
            none = np.where(still & (match < threshold), 1, none)
            scores *= 1 - none[:, None]
        if self._only_named:
            by_text = self._read(query.vectors).softmax(dim=1)[:, len(self.classes) :].cpu().numpy()
            by_text *= np.where(still, 0 if none is not None else 1, 1)[:, None]
            rest = 1 - by_text.sum(axis=1)
            scores, none = np.column_stack([scores * rest[:, None], by_text]), None if none is None else none * rest
        predictions = []
        for number, row in enumerate(scores.tolist()):
            best, example = (
                next(iter(by_class := ranked([*self.classes, *self._only_named], row))),
                self.examples[judged.nearest[number]],
            )
            refused = threshold is not None and match[number] < threshold and best in self.classes
            predictions.append(
                Prediction(
                    "",
                    None if refused else best,
                    by_class,
                    example.path or example.name.partition("#t=")[0],
                    round(float(match[number]), 3),
                    nearest_start=example.start or (None if example.end is None else 0.0),
                    nearest_end=example.end,
                    none=None if none is None else float(none[number]),
                    threshold=threshold,
                )
            )
        return predictions

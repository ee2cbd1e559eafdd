"""The answer for one video or window."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    video: str
    label: str | None = None
    """None for "none of these", and for a video that cannot be read."""
    scores: dict[str, float] | None = None
    """For each class, best first; with `none` they sum to 1."""
    nearest: str | None = None
    """The most similar example of the best class: its path, or in a saved recogniser its name.

    None, like `match`, where there are only names.
    """
    match: float | None = None
    """How like that class it is: 1 for a copy, 0 for no more than examples of different classes are."""
    start: float | None = None
    end: float | None = None
    """The window, in seconds."""
    error: str | None = None
    nearest_start: float | None = None
    nearest_end: float | None = None
    """Where that example is an interval of a recording."""
    none: float | None = None
    """The probability of "none of these", where that answer is allowed."""
    threshold: float | None = None
    """The match below which it is given."""


def ranked(classes: Sequence[str], scores: Sequence[float]) -> dict[str, float]:
    return dict(sorted(zip(classes, scores, strict=True), key=lambda entry: -entry[1]))

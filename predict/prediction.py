"""The answer for one video or window."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Prediction:
    video: str
    label: str | None = None
    """None for "none of these", and for a video that cannot be read."""
    scores: dict[str, float] | None = None
    """For each class, best first; they sum to 1."""
    nearest: str | None = None
    """The path of the most similar example. None, like `match`, where there are only names."""
    match: float | None = None
    """How like that example it is: 1 for a copy, 0 for no more than examples of different classes are."""
    start: float | None = None
    end: float | None = None
    """The window, in seconds."""
    error: str | None = None

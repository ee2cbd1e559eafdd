"""Signs that a clip's tracks say little, each with its likely reason and what to do."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass

from tats.errors import DamagedStore
from tats.store import Store


@dataclass(frozen=True)
class Doubt:
    title: str
    statistic: str
    least: float
    figure: str
    """Takes the statistic and `least`, in percent."""
    reason: str
    remedy: str


DOUBTS = {
    "still": Doubt(
        "Little motion",
        "motion",
        0.1,
        "the busiest points travel {}% of the frame (under {}%)",
        "The actor is still or small, or the clip misses the action.",
        "Crop the video to the actor, check the clip's start and end, or extract with a finer --grid.",
    ),
    "hidden": Doubt(
        "Low visibility",
        "visibility",
        0.7,
        "points are seen for {}% of their steps (under {}%)",
        "Cuts, blur or a fast pan lose the points.",
        "Trim the clip to one shot, or extract with another --tracker.",
    ),
}


def find_doubts(store: Store, numbers: Sequence[int]) -> dict[str, dict[int, str]]:
    """For each of DOUBTS, the figure of each doubtful clip, by its place in `numbers`."""
    found: dict[str, dict[int, str]] = {kind: {} for kind in DOUBTS}
    try:
        measured = [(0, store.track_statistics(numbers))] if numbers else []
    except DamagedStore:  # An older store reads the tracks for this. A damaged clip says so when it is opened.
        measured = []
        for place, number in enumerate(numbers):
            with suppress(DamagedStore):
                measured.append((place, store.track_statistics([number])))
    for first, statistics in measured:
        for kind, doubt in DOUBTS.items():
            for place, value in enumerate(statistics[doubt.statistic], first):
                if value < doubt.least:
                    found[kind][place] = doubt.figure.format(int(100 * value), round(100 * doubt.least))
    return found

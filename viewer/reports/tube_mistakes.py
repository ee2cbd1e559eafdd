"""What is wrong with a detector's tubes in one video: their class, their place or their time."""

from collections.abc import Sequence
from dataclasses import dataclass

from tats.stad.detectors.default import DefaultDetector
from tats.stad.tubes.tube import Tube, tube_iou

LEAST_OVERLAP = 0.5
_LEAST_FACTOR = LEAST_OVERLAP**0.5
"""A tube's overlap is that in time by that in place, so where it fails, one of them is below this."""
_UNRELATED = 0.1
_LEAST_SCORE = DefaultDetector.least_score
"""What `stad detect` shows. A fainter tube counts only where it is the best try at a true one that was not found."""


@dataclass(frozen=True)
class TubeMistake:
    verdict: str
    truth: Tube | None
    found: Tube | None

    @property
    def tubes(self) -> list[Tube]:
        return [tube for tube in (self.truth, self.found) if tube]


def overlaps(truth: Tube, found: Tube) -> tuple[float, float]:
    """In time, and in place during the time that they share."""
    (first, start), (end, last) = (sorted((truth.frames[side], found.frames[side])) for side in (0, -1))
    time = max(end - start + 1, 0) / (last - first + 1)
    return float(time), tube_iou(truth, found) / time if time else 0.0


def tube_mistakes(truths: Sequence[Tube], detected: Sequence[Tube]) -> list[TubeMistake]:
    """Tubes are matched as video-AP matches them: by falling score, with each true tube used once."""
    unfound, wrong = list(truths), []
    for tube in sorted(detected, key=lambda tube: -tube.score):
        hits = [truth for truth in unfound if truth.label == tube.label and tube_iou(truth, tube) >= LEAST_OVERLAP]
        if hits:
            unfound.remove(max(hits, key=lambda truth: tube_iou(truth, tube)))
        else:
            wrong.append(tube)
    mistakes: dict[Tube, TubeMistake] = {}  # One for each true tube, and for each extra one.
    for tube in wrong:
        truth = _meant(tube, truths, unfound)
        if tube.score >= _LEAST_SCORE or truth in unfound:
            mistakes.setdefault(truth or tube, TubeMistake(_verdict(truth, tube), truth, tube))
    return [*mistakes.values(), *(TubeMistake("Missed", truth, None) for truth in unfound if truth not in mistakes)]


def _meant(tube: Tube, truths: Sequence[Tube], unfound: Sequence[Tube]) -> Tube | None:
    """The true tube that it overlaps most; or else one of its class that nothing found."""
    near = [truth for truth in truths if tube_iou(truth, tube) >= _UNRELATED]
    near = near or [truth for truth in unfound if truth.label == tube.label]
    return max(near, key=lambda truth: (tube_iou(truth, tube), overlaps(truth, tube)), default=None)


def _verdict(truth: Tube | None, tube: Tube) -> str:
    if truth is None:
        return "Extra tube"
    time, place = overlaps(truth, tube)
    apart = time * place < LEAST_OVERLAP
    faults = {
        "class": truth.label != tube.label,
        "place": apart and time > 0 and place < _LEAST_FACTOR,
        "time": apart and time < _LEAST_FACTOR,
    }
    wrong = [name for name, is_wrong in faults.items() if is_wrong]
    return f"Wrong {' and '.join(wrong)}" if wrong else "Found twice"

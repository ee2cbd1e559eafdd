"""What an evaluation found, in words. The terminal prints these and a report shows them, so neither says less."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tats.train import Evaluation


@dataclass(frozen=True)
class Statement:
    text: str
    names: Sequence[str] = ()
    """They follow the text, after a colon."""
    warning: bool = False


def evaluation_findings(result: Evaluation) -> list[Statement]:
    """The first is the headline."""
    untrained = result.untrained_accuracy
    origin = re.sub(r"^seed (\d+)$", r"a random division of the classes (--split-seed \1)", result.classes_from)
    facts = [
        f"{result.way}-way {result.shot}-shot accuracy: {result.accuracy:.1f}% ± {result.ci95:.1f} "
        f"({result.run or result.own_model or 'no training'})",
        "With other clips of these classes: {:.1f} to {:.1f}%. ".format(*result.clips_interval)
        + "The ± covers only the draw of episodes; both are 95% intervals.",
        *([f"With no training, on the same episodes: {untrained:.1f}%"] if untrained is not None else []),
        *_difference(result),
        f"{result.episodes} episodes{' by group' * result.by_group}, seed {result.seed}; "
        f"{len(result.per_class)} classes and {result.clips} clips, of split {result.split} from {origin}",
        f"Read by {', '.join(result.encoders)}{', with the class names' * result.names}.",
    ]
    warnings = [Statement(caveat, warning=True) for caveat in result.caveats]
    if result.seen_classes:
        text = f"{len(result.seen_classes)} classes may score too high, since the run has seen classes so named"
        warnings.append(Statement(text, result.seen_classes, warning=True))
    if result.clips_left_out:
        text = f"Left out: {result.clips_left_out} clips that failed or are not extracted."
        warnings.append(Statement(text, warning=True))
    return [*map(Statement, facts), *warnings]


def _difference(result: Evaluation) -> list[str]:
    if not (gain := result.difference):
        return []
    low, high = gain.clips_interval
    other = f"{gain.baseline} ({gain.baseline_accuracy:.1f}% on the same episodes)" if gain.baseline else "no training"
    return [
        f"Difference from {other}: {gain.points:+.1f} ± {gain.ci95:.1f} points; "
        f"with other clips {low:+.1f} to {high:+.1f}."
    ]


def detection_findings(scores: Mapping[str, Any]) -> list[Statement]:
    missed = f"{scores['videos_without_detections']} have no detection and count as missed"
    counted = {
        "key_frame_videos": "{} videos are annotated every few frames, and scored on those frames.",
        "unscored_val_videos": "Left out: {} val videos, which --split val scores.",
        "tubes_outside_split": "Left out: {} tubes in videos that this split does not test.",
    }
    unscored = scores["classes_without_truth"]
    return [
        Statement(f"{scores['videos']} test videos; {missed}."),
        *(Statement(text.format(scores[key])) for key, text in counted.items() if scores[key]),
        *([Statement("Left out, with no test tube", unscored, warning=True)] if unscored else []),
        *coverage_findings(scores, "They count as missed", "Their last boxes count as missed"),
    ]


def coverage_findings(result: Mapping[str, Any], missing: str, short: str) -> list[Statement]:
    """`missing` and `short` say what becomes of such videos."""
    problems = {
        "missing_videos": f"annotated videos are not in the store, or failed. {missing}",
        "short_videos": f"videos are shorter than their annotation. {short}",
    }
    return [
        Statement(f"{len(result[key])} {text}", result[key], warning=True)
        for key, text in problems.items()
        if result.get(key)
    ]

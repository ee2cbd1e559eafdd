"""Accuracy, and a detector's scores."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tats.commands.text.lines import table
from tats.errors import some
from tats.progress import plain

if TYPE_CHECKING:
    from tats.train import Evaluation


def evaluation(result: Evaluation) -> str:
    untrained = result.untrained_accuracy
    left_out = f"; {result.clips_left_out} more failed or are not extracted" if result.clips_left_out else ""
    return "\n".join(
        [
            f"{result.way}-way {result.shot}-shot accuracy: {result.accuracy:.1f}% ± {result.ci95:.1f} "
            f"({result.run or 'no training'})",
            "With other clips of these classes: {:.1f} to {:.1f}%. ".format(*result.clips_interval)
            + "The ± covers only the draw of episodes; both are 95% intervals.",
            *([f"With no training, on the same episodes: {untrained:.1f}%"] if untrained is not None else []),
            f"{result.episodes} episodes{' by group' * result.by_group}, seed {result.seed}; "
            f"split {result.split} from {result.classes_from}: "
            f"{len(result.per_class)} classes, {result.clips} clips{left_out}",
            f"Read by {', '.join(result.encoders)}{', with the class names' * result.names}.",
            *result.caveats,
            *table([(label, f"{percent:5.1f}") for label, percent in result.per_class.items()]),
        ]
    )


def detection_scores(scores: Mapping[str, Any]) -> str:
    keys = [key for key in scores if "@" in key]
    rows = [
        [name, *(f"{row[key]:.1f}" for key in keys)] for name, row in (*scores["per_class"].items(), ("mean", scores))
    ]
    lines = [
        *table([["class", *keys], *rows], indent=""),
        f"{scores['videos']} test videos; {scores['videos_without_detections']} have no detection and count as missed.",
    ]
    if scores["key_frame_videos"]:
        lines.append(f"{scores['key_frame_videos']} videos are annotated every few frames, and scored on those frames.")
    if scores["unscored_val_videos"]:
        lines.append(f"Left out: {scores['unscored_val_videos']} val videos, which --split val scores.")
    if scores["tubes_outside_split"]:
        lines.append(f"Left out: {scores['tubes_outside_split']} tubes in videos that this split does not test.")
    if scores["classes_without_truth"]:
        lines.append(plain(f"Left out, with no test tube: {some(scores['classes_without_truth'], 100)}."))
    return "\n".join(lines + uncovered(scores, "They count as missed", "Their last boxes count as missed"))


def uncovered(result: Mapping[str, Any], missing: str, short: str) -> list[str]:
    problems = {
        "missing_videos": f"annotated videos are not in the store, or failed. {missing}",
        "short_videos": f"videos are shorter than their annotation. {short}",
    }
    return [
        plain(f"{len(result[key])} {text}: {some(result[key], 3)}.")
        for key, text in problems.items()
        if result.get(key)
    ]

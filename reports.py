"""Each command's result as text for a terminal."""

from __future__ import annotations

import math
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tats.errors import some
from tats.progress import plain, size_text

if TYPE_CHECKING:
    from tats.demo import Demo
    from tats.extract import Report
    from tats.stad.detection import Detections
    from tats.stad.training import DetectorTraining
    from tats.study import Cell
    from tats.train import Evaluation, Training

_MOST_LISTED = 30


def table(rows: Sequence[Sequence[object]], indent: str = "  ") -> list[str]:
    cells = [[plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def command(*words: object) -> str:
    return shlex.join(["tats", *map(str, words)])


def _capped(lines: Sequence[str]) -> list[str]:
    rest = [f"  and {len(lines) - _MOST_LISTED} more; --json lists all"] if len(lines) > _MOST_LISTED else []
    return [*lines[:_MOST_LISTED], *rest]


def _failures(failed: Sequence[Mapping[str, str]]) -> list[str]:
    if not failed:
        return []
    lines = [plain(f"  {failure['id']}: {failure['error']}") for failure in failed]
    return [f"{len(failed)} failed; the same extraction, run again, retries them:", *_capped(lines)]


def _losses(damaged: Sequence[Mapping[str, str]]) -> list[str]:
    lines = [plain(f"  {clip['id']}: {clip['loss']}") for clip in damaged]
    return [f"{len(damaged)} are damaged, and were extracted from what is left:", *_capped(lines)] if damaged else []


def extraction(report: Report) -> str:
    rate = f", {report.extracted / report.seconds:.1f} clips/s" if report.extracted else ""
    return "\n".join(
        [
            f"Extracted {report.extracted} clips ({size_text(report.written_bytes)}) in {report.seconds:.1f} s{rate}; "
            f"{report.cached} were already cached.",
            *_failures(report.failed),
            *_losses(report.damaged),
            *([f"Next: {command('inspect-store', report.store)}"] if report.videos else []),
        ]
    )


def training(result: Training) -> str:
    done = "Already trained" if result.resumed_from == result.episodes else "Trained"
    kept = "the last checkpoint"
    if result.val_accuracy is not None:
        kept = f"the best checkpoint on validation classes ({result.val_accuracy:.1f}%)"
    split = [] if result.classes["test"] else ["--split", "all"]
    return (
        f"{done}: the {result.recipe} recipe, {result.parameters:,} parameters, {result.episodes} episodes "
        f"({result.seconds:.0f} s). {result.run} holds {kept}.\n"
        f"Next: {command('eval', '--store', result.store, '--run', result.run, *split)}"
    )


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


def sweep(cells: Sequence[Cell]) -> str:
    rows = [[*cell.settings.values(), f"{cell.accuracy:.1f} ± {cell.ci95:.1f}"] for cell in cells]
    return "\n".join(table([[*cells[0].settings, "accuracy"], *rows], indent=""))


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
    return "\n".join(lines + _uncovered(scores, "They count as missed", "Their last boxes count as missed"))


def _uncovered(result: Mapping[str, Any], missing: str, short: str) -> list[str]:
    problems = {
        "missing_videos": f"annotated videos are not in the store, or failed. {missing}",
        "short_videos": f"videos are shorter than their annotation. {short}",
    }
    return [
        plain(f"{len(result[key])} {text}: {some(result[key], 3)}.")
        for key, text in problems.items()
        if result.get(key)
    ]


def detector_training(result: DetectorTraining) -> str:
    unseen = [f"DETR finds nobody in {result.tubes_without_person} annotated tubes, which teach nothing."]
    return "\n".join(
        [
            f"{'Already trained' if result.already_trained else 'Trained'}: the {result.recipe} detector, "
            f"{len(result.labels)} classes, {result.videos} videos ({result.seconds:.0f} s).",
            *_uncovered(vars(result), "They are left out", "They are used as far as they go"),
            *(unseen if result.tubes_without_person else []),
            f"Next: {command('stad', 'eval', '--store', result.store, '--run', result.run)}",
        ]
    )


def detections(found: Detections) -> str:
    rows = [
        (
            tube.video,
            f"{tube.start:.2f}-{tube.end:.2f}",
            tube.label,
            f"{tube.score:.2f}",
            "{:.0f},{:.0f} to {:.0f},{:.0f}".format(*tube.boxes[0]),
        )
        for tube in found.tubes
    ]
    nothing = [] if found.failed else ["No action found. A lower --min-score shows less likely ones."]
    return "\n".join(
        [
            *(table([("video", "seconds", "label", "score", "first box"), *rows], indent="") if rows else nothing),
            *(plain(f"{failure['video']} cannot be read: {failure['error']}") for failure in found.failed),
            *([written(vars(found))] if found.written else []),
        ]
    )


def written(result: Mapping[str, Any]) -> str:
    return plain(f"Wrote {' and '.join(result['written'])}.")


def serving(server: Mapping[str, Any]) -> str:
    port = server["port"]
    return (
        f"Open {server['url']}\nFrom another computer, first: ssh -L {port}:127.0.0.1:{port} THIS_HOST\nCtrl-C stops."
    )


def store(summary: Mapping[str, Any]) -> str:
    pending = f", {summary['pending']} not extracted yet" if summary["pending"] else ""
    lines = [
        f"{summary['store']}: {summary['videos']} clips{pending}, {size_text(summary['bytes'])}, "
        f"format version {summary['format_version']}",
        "Feature sets:",
    ]
    for entry in summary["feature_sets"]:
        facts = {**entry["origin"], **entry["settings"]}
        lines.append(f"  {entry['name']}: {entry['clips']} clips, {size_text(entry['bytes'])}")
        lines.append("    " + " ".join(f"{key}={value}" for key, value in facts.items() if "sha256" not in key))
    if summary["splits"]:
        lines.append("Splits: " + ", ".join(f"{count} {split}" for split, count in summary["splits"].items()))
    if summary["classes"]:
        lines += [f"{len(summary['classes'])} classes:", *_capped(table(list(summary["classes"].items())))]
    return "\n".join(lines + _failures(summary["failed"]) + _losses(summary["damaged"]))


def clip(summary: Mapping[str, Any]) -> str:
    tracks, visible, birth = summary["tracks"], summary["visible"], summary["birth"]
    frames = [
        (number, index, f"{seconds:.2f}", birth.count(number), sum(visible[number]))
        for number, (index, seconds) in enumerate(zip(summary["frame_indices"], summary["seconds"], strict=True))
    ]

    def position(frame: int, point: int) -> str:
        text = "{:.0f},{:.0f}".format(*tracks[frame][point])
        return "." if frame < birth[point] else text if visible[frame][point] else f"({text})"

    def travel(point: int) -> float:
        steps = range(1, len(tracks))
        return sum(math.dist(tracks[t - 1][point], tracks[t][point]) for t in steps if visible[t][point])

    longest = sorted(range(len(birth)), key=travel, reverse=True)[:10]
    width, height = summary["size"]
    return "\n".join(
        [
            plain(f"{summary['id']}: label {summary['label']}, {width} x {height}, {len(birth)} points, ")
            + f"tokens {' x '.join(map(str, summary['tokens_shape']))}",
            *table([("sample", "frame", "seconds", "born", "visible"), *frames]),
            "The longest tracks as x,y; hidden in brackets, unborn as a dot. --json has them all.",
            *table([(f"#{point}", *(position(frame, point) for frame in range(len(tracks)))) for point in longest]),
        ]
    )


def verification(checks: Mapping[str, Any]) -> str:
    if checks["ok"]:
        freed = f" Freed {size_text(checks['reclaimed_bytes'])} that a killed job had left." * bool(
            checks["reclaimed_bytes"]
        )
        return f"{store(checks)}\nVerified {size_text(checks['checked_bytes'])}: no damage.{freed}"
    lines = [plain(f"  {damage['problem']}: {some(damage['ids'])}").rstrip(": ") for damage in checks["damage"]]
    remedy = "Run the extraction again" if checks["repaired"] else "Run this with --repair, then the extraction again,"
    return "\n".join(["Damaged:", *_capped(lines), f"{remedy} to restore it."])


def demo(result: Demo) -> str:
    rows = [(name, f"{score.accuracy:.1f}% ± {score.ci95:.1f}") for name, score in result.scores.items()]
    return "\n".join(
        [
            "5-way 1-shot accuracy on actions never trained on (chance is 20%):",
            *table(rows),
            "Detected in a new video of a walk and then star jumps, from two examples of four actions:",
            *(f"  {line}" for line in detections(result.detections).splitlines()),
            f"The videos are in {result.videos}. Try next:",
            f"  {command('inspect-store', result.store)}",
            f"  {command('inspect-store', result.store, '--html', Path(result.store).with_name('tracks.html'))}",
            f"  {command('predict', result.new_video, '--examples', result.videos, '--run', result.run)}",
        ]
    )

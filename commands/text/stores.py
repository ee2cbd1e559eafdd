"""Extraction, and what a store holds."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tats.commands.text.lines import capped, command, failures, losses, table
from tats.errors import some
from tats.runtime.progress import plain, size_text

if TYPE_CHECKING:
    from tats.extract import Report


def extraction(report: Report) -> str:
    rate = f", {report.extracted / report.seconds:.1f} clips/s" if report.extracted else ""
    return "\n".join(
        [
            f"Extracted {report.extracted} clips ({size_text(report.written_bytes)}) in {report.seconds:.1f} s{rate}; "
            f"{report.cached} were already cached.",
            *failures(report.failed),
            *losses(report.damaged),
            *([f"Next: {command('inspect-store', report.store)}"] if report.videos else []),
        ]
    )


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
        lines += [f"{len(summary['classes'])} classes:", *capped(table(list(summary["classes"].items())))]
    return "\n".join(lines + failures(summary["failed"]) + losses(summary["damaged"]))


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
    return "\n".join(["Damaged:", *capped(lines), f"{remedy} to restore it."])

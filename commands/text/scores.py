"""Accuracy, and a detector's scores."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tats.commands.text.lines import table
from tats.errors import some
from tats.findings import Statement, coverage_findings, detection_findings, evaluation_findings
from tats.runtime.progress import plain

if TYPE_CHECKING:
    from tats.train import Evaluation


def _lines(statements: Sequence[Statement]) -> list[str]:
    return [plain(f"{one.text}: {some(one.names, 8)}." if one.names else one.text) for one in statements]


def evaluation(result: Evaluation) -> str:
    classes = table([(label, f"{percent:5.1f}") for label, percent in result.per_class.items()])
    return "\n".join(_lines(evaluation_findings(result)) + classes)


def detection_scores(scores: Mapping[str, Any]) -> str:
    keys = [key for key in scores if "@" in key]
    rows = [
        [name, *(f"{row[key]:.1f}" for key in keys)] for name, row in (*scores["per_class"].items(), ("mean", scores))
    ]
    return "\n".join(table([["class", *keys], *rows], indent="") + _lines(detection_findings(scores)))


def uncovered(result: Mapping[str, Any], missing: str, short: str) -> list[str]:
    return _lines(coverage_findings(result, missing, short))

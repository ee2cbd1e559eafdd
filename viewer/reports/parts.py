"""The parts of a report, as data. report.html lays them out, and escapes every text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tats.errors import TatsError
from tats.findings import Statement
from tats.pictures.files import jpeg_address
from tats.pictures.footage import missing_videos_text
from tats.runtime.durable import Location
from tats.runtime.outputs import Output, claim_output
from tats.runtime.progress import note
from tats.viewer.reports.curves import Curve
from tats.viewer.web.page import assemble, asset

MOST_MISTAKES = 12
_MOST_PAIRS, _MOST_MATRIX_CLASSES = 10, 120


@dataclass(frozen=True)
class Comparison:
    """Percentages of a run, and perhaps of a baseline."""

    title: str
    row_title: str
    own: Mapping[str, float]
    other: Mapping[str, float] | None


@dataclass(frozen=True)
class Confusions:
    labels: list[str]
    answers: list[str]
    """The labels, and then any others."""
    shares: list[list[float]]
    """[labels, answers], in percent of the row."""
    pairs: list[tuple[str, str, float]]
    """The commonest wrong answers."""
    classes_left_out: int


@dataclass(frozen=True)
class Span:
    """A tube's time, in frames from 1."""

    kind: str
    label: str
    first: int
    last: int


@dataclass(frozen=True)
class Mistake:
    clip: str
    verdict: str
    details: Sequence[tuple[str, str, str]]
    """Each line is words, a user's name, and more words."""
    pictures: Mapping[int, np.ndarray]
    """By frame number."""
    has_video: bool
    spans: Sequence[Span] = ()
    frame_count: int = 0


@dataclass(frozen=True)
class Report:
    title: str
    names: tuple[str, str]
    """Of the run and of its baseline."""
    statements: Sequence[Statement]
    curves: Sequence[Curve]
    comparisons: Sequence[Comparison]
    confusions: Confusions
    confusions_note: str
    mistakes: Sequence[Mistake]
    mistakes_note: str


def report_file(file: Location | None, overwrite: bool) -> Output:
    if file is None:
        raise TatsError("--root, and a detector's --baseline, are for a report. Add --report FILE.html.")
    return claim_output("--report", file, (".html",), overwrite=overwrite)


def write_report(file: Output, report: Report, root: Location | None) -> None:
    from jinja2 import StrictUndefined, Template

    missing = sum(not mistake.has_video for mistake in report.mistakes)
    missing_text = missing_videos_text(missing, len(report.mistakes), root) if missing else ""
    template = Template(asset("reports/report.html"), autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    body = template.render(**vars(report), missing_videos=missing_text, jpeg_address=jpeg_address)
    file.write(assemble(body, title=f"{report.title}: {report.names[0]}", styles=["reports/report.css"]))
    note(missing_text, show=bool(missing))


def run_names(run: Location | None, baseline: Location | None) -> tuple[str, str]:
    """As much of the end of each folder's path as tells them apart."""
    paths = [Path(folder).resolve().parts if folder else ("no training",) for folder in (run, baseline)]
    for count in range(1, max(map(len, paths)) + 1):
        name, other = (Path(*path[-count:]).as_posix() for path in paths)
        if name != other:
            return name, other
    return paths[0][-1], f"{paths[1][-1]} (baseline)"


def confusions(counts: np.ndarray, labels: Sequence[str], answers: Sequence[str]) -> Confusions:
    """From counts [labels, answers], whose answers start with the labels. Of very many, the most confused are kept."""
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    wrong = shares * (1 - np.eye(*shares.shape))
    worst = zip(*np.unravel_index(np.argsort(-wrong, axis=None, kind="stable")[:_MOST_PAIRS], wrong.shape), strict=True)
    involved = wrong.sum(axis=1) + wrong.sum(axis=0)[: len(labels)]
    rows = sorted(np.argsort(-involved, kind="stable")[:_MOST_MATRIX_CLASSES].tolist())
    columns = [*rows, *range(len(labels), len(answers))]
    return Confusions(
        labels=[labels[row] for row in rows],
        answers=[answers[column] for column in columns],
        shares=shares[np.ix_(rows, columns)].tolist(),
        pairs=[
            (labels[row], answers[column], float(wrong[row, column])) for row, column in worst if wrong[row, column]
        ],
        classes_left_out=len(labels) - len(rows),
    )

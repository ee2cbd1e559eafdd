"""The parts of a report: a page with no script, whose every text is escaped here."""

from collections.abc import Mapping, Sequence
from html import escape

import numpy as np

from tats.durable import Location
from tats.errors import TatsError
from tats.outputs import Output, claim_output
from tats.pictures.drawing import contact_sheet
from tats.pictures.files import jpeg_address
from tats.viewer.web.page import assemble

MOST_MISTAKES = 12
_CURVE_POINTS, _MOST_MATRIX_CLASSES = 200, 30
_CURVE_TITLES = {"loss": "Loss", "accuracy": "Training accuracy", "val_accuracy": "Validation accuracy"}


def report_file(file: Location | None, overwrite: bool) -> Output:
    if file is None:
        raise TatsError("--baseline is shown in a report. Add --report FILE.html.")
    return claim_output("--report", file, (".html",), overwrite=overwrite)


def write_report(file: Output, title: str, summary: str, sections: Mapping[str, str]) -> None:
    body = "".join(f"<h2>{escape(name)}</h2>{content}" for name, content in sections.items() if content)
    page = f'<main class="report"><h1>{escape(title)}</h1><p>{escape(summary)}</p>{body}</main>'
    file.write(assemble(page, title=title, styles=["reports/report.css"]))


def curves(metrics: Sequence[Mapping[str, float]]) -> str:
    figures = []
    for key, title in _CURVE_TITLES.items():
        points = np.array([(next(iter(row.values())), row[key]) for row in metrics if key in row])
        if len(points) > 1:
            parts = np.array_split(points, min(len(points), _CURVE_POINTS))
            figures.append(_curve(title, next(iter(metrics[0])), np.array([part.mean(axis=0) for part in parts])))
    return f'<div class="figures">{"".join(figures)}</div>' if figures else ""


def _curve(title: str, unit: str, points: np.ndarray) -> str:
    low, high = points.min(axis=0), points.max(axis=0)
    places = (points - low) / np.maximum(high - low, 1e-9) * (290, -140) + (45, 150)
    line = " ".join(f"{x:.1f},{y:.1f}" for x, y in places)
    return (
        f'<figure><figcaption>{title}</figcaption><svg viewBox="0 0 340 175" role="img" aria-label="{title}">'
        f'<path class="axis" d="M45 10V150H335"/><polyline points="{line}"/>'
        f'<text x="41" y="16">{high[1]:.3g}</text><text x="41" y="150">{low[1]:.3g}</text>'
        f'<text x="335" y="166">{escape(unit)} {high[0]:.0f}</text></svg></figure>'
    )


def per_class(
    scores: Mapping[str, float],
    name: str,
    baseline: Mapping[str, float] | None,
    baseline_name: str,
    what: str = "Class",
) -> str:
    """Percentages, worst class first."""

    def bar(percent: float, kind: str) -> str:
        return f'<td class="bar"><span class="{kind}" style="width:{0.7 * percent:.1f}%"></span> {percent:.1f}</td>'

    rows = []
    for label, value in sorted(scores.items(), key=lambda entry: entry[1]):
        other = (
            f"{bar(baseline.get(label, 0), 'other')}<td>{value - baseline.get(label, 0):+.1f}</td>" if baseline else ""
        )
        rows.append(f"<tr><th>{escape(label)}</th>{bar(value, 'own')}{other}</tr>")
    heads = [what, name, *([baseline_name, "Change"] if baseline else [])]
    return (
        f'<table class="wide"><tr>{"".join(f"<th>{escape(head)}</th>" for head in heads)}</tr>{"".join(rows)}</table>'
    )


def confusions(counts: np.ndarray, labels: Sequence[str], answers: Sequence[str]) -> str:
    """From counts [labels, answers], whose answers start with the labels."""
    shares = 100 * counts / counts.sum(axis=1, keepdims=True).clip(1)
    wrong = sorted(
        ((share, row, col) for (row, col), share in np.ndenumerate(shares) if row != col and share), reverse=True
    )
    listed = "".join(
        f"<li>{escape(labels[row])} taken for {escape(answers[col])}: {share:.1f}%</li>"
        for share, row, col in wrong[:10]
    )
    if len(labels) > _MOST_MATRIX_CLASSES:
        return f"<ol>{listed}</ol>"
    head = "".join(f"<th><span>{escape(answer)}</span></th>" for answer in answers)
    rows = "".join(
        f"<tr><th>{escape(label)}</th>"
        + "".join(
            f'<td style="--share:{(share / 100) ** 0.5:.2f}">{f"{share:.0f}" if share >= 0.5 else ""}</td>'
            for share in row
        )
        + "</tr>"
        for label, row in zip(labels, shares, strict=True)
    )
    return (
        '<p>Rows are the truth and columns the answer, in percent of the row.</p><div class="figures">'
        f'<div class="scroll"><table class="matrix"><tr><th></th>{head}</tr>{rows}</table></div><ol>{listed}</ol></div>'
    )


def mistakes(entries: Sequence[tuple[str, Sequence[np.ndarray]]]) -> str:
    """Each is a caption and a few frames."""
    figures = (
        f'<figure><img alt="" src="{jpeg_address(contact_sheet(frames, len(frames)))}">'
        f"<figcaption>{escape(caption)}</figcaption></figure>"
        for caption, frames in entries
    )
    return f'<div class="mistakes">{"".join(figures)}</div>' if entries else "<p>None.</p>"

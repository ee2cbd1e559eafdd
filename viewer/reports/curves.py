"""A run's training curves, drawn by matplotlib as SVG in the page's own colours."""

import io
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

_TITLES = {"loss": "Loss", "accuracy": "Training accuracy (%)", "val_accuracy": "Validation accuracy (%)"}
_MOST_POINTS, _MOST_MARKERS = 100, 30
_TEXT, _GRID, _LINE, _KEPT = "#000001", "#000002", "#000003", "#000004"
_PAGE_COLOURS = {_TEXT: "var(--quiet)", _GRID: "var(--line)", _LINE: "var(--accent)", _KEPT: "var(--bad)"}
"""matplotlib takes no CSS variables, so it draws with these stand-ins."""


@dataclass(frozen=True)
class Curve:
    title: str
    svg: str
    """Holds no text of a user's."""
    caption: str


def run_curves(run: Path) -> list[Curve]:
    from tats.train.runs.checkpoints import MODEL, load_tensors
    from tats.train.runs.metrics import read_metrics

    return curves(read_metrics(run), load_tensors(run / MODEL, facts_only=True)[1])


def curves(metrics: Sequence[Mapping[str, float]], kept: Mapping[str, float]) -> list[Curve]:
    """`kept` holds the facts of the kept checkpoint. With no step among them, it is the last."""
    if not metrics:
        return []
    unit = "episode" if "episode" in metrics[0] else "step"
    last = int(metrics[-1][unit])
    kept_at = int(kept.get(unit, last))
    rows = [kept, *metrics] if kept_at == 0 else metrics  # The untrained model's validation is not in the log.
    drawn = []
    for key, title in _TITLES.items():
        if not (pairs := [(row[unit], row[key]) for row in rows if key in row]):
            continue
        steps, values = np.array(pairs, float).T
        span = -(-len(steps) // _MOST_POINTS)
        notes = [f"The dashed line is the kept checkpoint: {unit} {kept_at} of {last}."]
        if span > 1:
            notes.append(f"Each point is the mean of {span} values.")
        if broken := np.count_nonzero(~np.isfinite(values)):
            notes.append(f"Left out, as not finite: {broken} of {len(values)} values.")
        svg = _svg(*_means(steps, values, span), title, unit, last, kept_at)
        drawn.append(Curve(title, svg, " ".join(notes)))
    return drawn


def _means(steps: np.ndarray, values: np.ndarray, span: int) -> tuple[np.ndarray, np.ndarray]:
    """Of each `span` values, at the last one's step. NaN, which leaves a gap, where none is finite."""
    starts, finite = np.arange(0, len(steps), span), np.isfinite(values)
    sums, counts = np.add.reduceat(np.where(finite, values, 0), starts), np.add.reduceat(finite.astype(int), starts)
    return np.maximum.reduceat(steps, starts), np.where(counts, sums / counts.clip(1), np.nan)


def _svg(steps: np.ndarray, values: np.ndarray, title: str, unit: str, last: int, kept_at: int) -> str:
    from matplotlib import style
    from matplotlib.figure import Figure
    from matplotlib.ticker import EngFormatter, MaxNLocator

    look = {
        **dict.fromkeys(("axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color"), _TEXT),
        **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.formatter.useoffset"), False),
        "axes.grid": True,
        "grid.color": _GRID,
        "font.size": 9,
        "font.sans-serif": ["DejaVu Sans"],
        "svg.fonttype": "none",
        "svg.hashsalt": title,
    }
    with style.context(["default", look]):  # Whatever the user's own settings of matplotlib are.
        figure = Figure(figsize=(3.7, 2.5), layout="constrained")
        axes = figure.subplots()
        marker = "o" if len(steps) <= _MOST_MARKERS else ""
        axes.plot(steps, values, color=_LINE, marker=marker, markersize=3, clip_on=False, gid=f"curve: {title}")
        axes.axvline(kept_at, color=_KEPT, linestyle="--", linewidth=1, clip_on=False, zorder=3)
        axes.set(xlabel=unit, xlim=(0, last))
        round_steps = MaxNLocator(5, integer=True, steps=[1, 2, 5, 10]).tick_values(0, last)
        axes.set_xticks([*(tick for tick in round_steps if 0 <= tick < 0.85 * last), last])
        if last >= 100_000:
            axes.xaxis.set_major_formatter(EngFormatter(sep=""))
        text = io.StringIO()
        figure.savefig(
            text, format="svg", transparent=True, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type"))
        )
    svg = text.getvalue()
    for stand_in, colour in _PAGE_COLOURS.items():
        svg = svg.replace(stand_in, colour)
    return svg[svg.index("<svg") :]

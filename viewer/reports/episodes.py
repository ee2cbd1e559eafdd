"""The report of a few-shot evaluation."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.durable import Location
from tats.pictures.footage import clip_pictures
from tats.viewer.reports import parts

if TYPE_CHECKING:
    from tats.train.evaluation import Evaluation, Examined

_UNTRAINED = "no training"


def report_evaluation(
    file: Location | None,
    store: Location | None = None,
    run: Location | None = None,
    *,
    baseline: Location | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Evaluation:
    """Evaluates as `evaluate` does, and writes the page. A run's usual `baseline` is the training-free model."""
    from tats.train.evaluation import examine, score_beside
    from tats.train.runs.metrics import read_metrics

    path = parts.report_file(file, overwrite)
    examined = examine(store, run, **options)
    result, classes = examined.result, examined.pool.classes
    other = score_beside(examined, Path(baseline), options.get("device", "auto")) if baseline else examined.untrained
    name, other_name = (Path(folder).name if folder else _UNTRAINED for folder in (run, baseline))
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (examined.episodes.classes[..., None], examined.score.guesses), 1)
    summary = (
        f"{result.accuracy:.1f}% ± {result.ci95:.1f} over {result.episodes} episodes of {len(classes)} {result.split} "
        f"classes, from {result.classes_from}."
    ) + (f" On the same episodes, {other_name}: {other.accuracy:.1f}%." if other else "")
    summary = " ".join([summary, *result.caveats])
    sections = {
        "Training": parts.curves(read_metrics(Path(run)) if run else []),
        "Accuracy by class": parts.per_class(result.per_class, name, other.per_class if other else None, other_name),
        "Confusions": parts.confusions(counts, classes, classes),
        "The worst mistakes": parts.mistakes(_worst_clips(examined)),
    }
    parts.write_report(path, f"{result.way}-way {result.shot}-shot accuracy: {name}", summary, sections)
    return result


def _worst_clips(examined: Examined) -> list[tuple[str, list[np.ndarray]]]:
    pool, queries, guesses = examined.pool, examined.episodes.query.ravel(), examined.score.guesses.ravel()
    truth = pool.class_of
    wrong = guesses != truth[queries]
    asked, missed = (np.bincount(clips, minlength=len(pool.ids)) for clips in (queries, queries[wrong]))
    entries = []
    for number in np.argsort(-missed / (asked + 1), kind="stable")[
        : min(parts.MOST_MISTAKES, np.count_nonzero(missed))
    ]:
        clip, usual = examined.store[pool.ids[number]], np.bincount(guesses[wrong & (queries == number)]).argmax()
        often = f"{missed[number]} of {asked[number]} episodes"
        caption = f"{clip.id}: {clip.label}, wrong in {often}, mostly as {pool.classes[usual]}"
        steps = np.linspace(0, len(clip.paths) - 1, 4).round().astype(int).tolist()
        entries.append((caption, clip_pictures(examined.store, clip, steps, 200)))
    return entries

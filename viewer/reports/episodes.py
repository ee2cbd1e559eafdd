"""The report of a few-shot evaluation."""

from __future__ import annotations

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.findings import evaluation_findings
from tats.pictures.footage import clip_frames, existing_root, path_frames, token_pictures
from tats.runtime.durable import Location
from tats.viewer.reports import parts
from tats.viewer.reports.curves import run_curves

if TYPE_CHECKING:
    from tats.train.evaluation import Evaluation, Examined

_PICTURES, _PICTURE_PIXELS, _MOST_ANSWERS = 4, 200, 3


def report_evaluation(
    file: Location | None,
    store: Location | None = None,
    run: Location | None = None,
    *,
    baseline: Location | None = None,
    root: Location | None = None,
    overwrite: bool = False,
    **options: Any,
) -> Evaluation:
    """Evaluates as `evaluate` does, and writes the page. A run's usual `baseline` is the training-free model.

    `root` is where the videos are now, if they have moved.
    """
    from tats.train.evaluation import examine

    path, root = parts.report_file(file, overwrite), existing_root(root)
    examined = examine(store, run, baseline=baseline, **options)
    result, classes = examined.result, examined.pool.classes
    other, names = examined.baseline, parts.run_names(run or result.own_model, baseline)
    counts = np.zeros((len(classes), len(classes)))
    np.add.at(counts, (examined.episodes.classes[..., None], examined.score.guesses), 1)
    worst_first = dict(sorted(result.per_class.items(), key=lambda entry: entry[1]))
    report = parts.Report(
        title="Few-shot accuracy",
        names=names,
        statements=evaluation_findings(result),
        curves=run_curves(Path(run)) if run else [],
        comparisons=[parts.Comparison("Accuracy by class", "Class", worst_first, other.per_class if other else None)],
        confusions=parts.confusions(counts, classes, classes),
        confusions_note="",
        mistakes=_worst_clips(examined, root),
        mistakes_note="The clips that are most often wrong, with shares of their wrong answers.",
    )
    parts.write_report(path, report, root)
    return result


def _worst_clips(examined: Examined, root: Location | None) -> list[parts.Mistake]:
    pool, queries, guesses = examined.pool, examined.episodes.query.ravel(), examined.score.guesses.ravel()
    wrong = guesses != pool.class_of[queries]
    asked, missed = (np.bincount(clips, minlength=len(pool.ids)) for clips in (queries, queries[wrong]))
    worst = np.argsort(-missed / (asked + 1), kind="stable")[: min(parts.MOST_MISTAKES, np.count_nonzero(missed))]
    mistakes = []
    for number in worst:
        clip, answers = examined.store[pool.ids[number]], Counter(guesses[wrong & (queries == number)].tolist())
        details = [("True: ", str(clip.label), "")] + [
            ("Taken for ", pool.classes[answer], f": {count / missed[number]:.0%}")
            for answer, count in answers.most_common(_MOST_ANSWERS)
        ]
        steps = np.linspace(0, len(clip.paths) - 1, _PICTURES).round().astype(int).tolist()
        footage = clip_frames(examined.store, clip, steps, _PICTURE_PIXELS, root)
        frames = [path_frames(clip)[step] for step in steps]
        pictures = dict(zip(frames, footage or token_pictures(clip, steps, _PICTURE_PIXELS), strict=True))
        verdict = f"Wrong in {missed[number]} of {asked[number]} episodes"
        mistakes.append(parts.Mistake(clip.id, verdict, details, pictures, footage is not None))
    return mistakes

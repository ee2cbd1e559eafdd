"""What `stad detect --examples` scores, from a cache: examples from training videos, tested on test videos."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from tats.sources.table import read_table
from tats.stad.annotations.annotated import Annotated
from tats.stad.annotations.truth import read_truth
from tats.stad.detectors.few_shot import FewShotDetector
from tats.stad.metrics.scoring import score_tubes
from tats.stad.tubes.trimming import FOR_SCORING, trimmed_tubes
from tats.store import Store, layout, open_queries

_DRAWS = 20


def few_shot_detection(store: Path, truth: Path, splits: Path) -> dict[str, dict[str, str]]:
    """Among all of the test classes in `splits` at once: mean and standard deviation over draws of examples."""
    queries, known = open_queries(store), read_truth(truth)
    clips = Store(queries.files, *layout.choose_pair(queries.files, ()), windows=True)
    labels = [row.required("label") for row in read_table(splits, ["label", "split"]) if row.split() == "test"]
    label_of = {tube.video: tube.label for tube in known.tubes if tube.label in labels}
    data, finder = Annotated(queries, known, label_of), FewShotDetector(clips.tokens)
    described = {
        video: [finder.describe(clips[name], queries[name]) for name in queries.windows[clip_id]]
        for video, clip_id in data.clip_of.items()
    }
    tested = replace(known, test_videos=known.test_videos & label_of.keys())
    pools = [
        [video for video in described if label_of[video] == label and video in known.train_videos] for label in labels
    ]
    results = {}
    for shot in (1, 5):
        scores = []
        for rng in map(np.random.default_rng, range(_DRAWS)):
            examples = (video for pool in pools for video in rng.choice(pool, shot, replace=False))
            finder.learn([(label_of[video], window) for video in examples for window in described[video]])
            tubes = [
                data.as_annotated(video, tube)
                for video in sorted(tested.test_videos & described.keys())
                for tube in trimmed_tubes(
                    video, [finder.scored(one) for one in described[video]], finder.labels, FOR_SCORING
                )
            ]
            scores.append(score_tubes(tubes, tested).means)
        results[f"{shot}-shot"] = spread(scores)
    return results


def spread(scores: list[dict[str, float]]) -> dict[str, str]:
    columns = {key: [score[key] for score in scores] for key in scores[0]}
    return {key: f"{np.mean(row):.1f} ± {np.std(row, ddof=min(1, len(row) - 1)):.1f}" for key, row in columns.items()}

"""The detection paper's table: each shift that a cache allows, over several seeds."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import torch

from benchmarks.accuracy.few_shot_detection import spread
from tats.runtime.hardware import pick_device
from tats.stad.annotations.annotated import Annotated
from tats.stad.annotations.truth import read_truth
from tats.stad.detectors.paper import PaperDetector, pretrained_decoder
from tats.stad.detectors.paper_training import remembered_examples, train_paper
from tats.stad.metrics.scoring import score_tubes
from tats.stad.settings import choose_recipe
from tats.stad.tubes.tube import Tube
from tats.store import open_queries
from tats.train.loop import Schedule


def shift_study(
    store: Path, truth: Path, shifts: Sequence[str], seeds: int, steps: int | None = None
) -> Iterator[tuple[str, dict[str, str]]]:
    """Mean and standard deviation of each score. Gives what `stad train` and `stad eval` do, replaying only once."""
    queries, known = open_queries(store), read_truth(truth)
    training, testing = (Annotated(queries, known, videos) for videos in (known.train_videos, known.test_videos))
    channels, remembered = queries.features.settings["query_channels"], {}
    for shift in shifts:
        recipe = choose_recipe("paper", len(training.windows), steps, shift, None, train_decoder=False)
        decoder = pretrained_decoder(queries.features) if recipe.replays_decoder else None
        scores = []
        for seed in range(seeds):
            torch.manual_seed(seed)
            model = PaperDetector(recipe, known.labels, channels, decoder).to(pick_device())
            if recipe.replays_decoder not in remembered:
                remembered[recipe.replays_decoder] = [remembered_examples(model, data) for data in (training, testing)]
            train_example, test_example = remembered[recipe.replays_decoder]
            train_paper(model, training, Schedule(None, recipe.steps, seed), train_example)
            tubes: list[Tube] = []
            boxes: list[Tube] = []
            for video, clip_id in testing.clip_of.items():
                windows = queries.windows[clip_id]
                rows = [
                    row for name in windows for row in model.frame_boxes(queries[name], test_example(video, name)[0])
                ]
                for found, kept in zip(model.linked(clip_id, rows), (tubes, boxes), strict=True):
                    kept += [testing.as_annotated(video, tube) for tube in found]
            scores.append(score_tubes(tubes, known, boxes).means)
        yield shift, spread(scores)

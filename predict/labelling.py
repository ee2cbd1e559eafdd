"""From videos and examples to predictions.

torch is imported late, so that a new video is already being decoded while it loads.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

from tats.durable import Location
from tats.errors import TatsError, require_range
from tats.extract import extract
from tats.extract.choice import clip_stages
from tats.extract.memory import as_clip, extract_in_memory
from tats.extract.settings import split_options
from tats.extract.stage import Extracted
from tats.hardware import pick_device
from tats.predict.examples import cached_examples
from tats.predict.features import check_windows, clips_of, extraction_options
from tats.predict.prediction import Prediction
from tats.sources.clips import printable
from tats.store import open_store


def predict(
    videos: Location | Sequence[Location],
    examples: Location,
    run: Location | None = None,
    *,
    backbone: str | Sequence[str] | None = None,
    tracker: str | None = None,
    tracker_dir: str | None = None,
    window: float | None = None,
    stride: float | None = None,
    allow_none: bool = False,
    none_below: float | None = None,
    device: str = "auto",
    progress: bool = False,
) -> list[Prediction]:
    """One prediction for each video, or with `window` (seconds) for each window of each.

    `examples` is a folder of class folders, or a CSV list with labels. Their features are cached between calls.
    """
    check_windows(window, stride)
    require_range("--none-below", none_below or 0, -1, 1)
    named = [videos] if isinstance(videos, str | os.PathLike) else videos
    clips = [entry for video in named for entry in clips_of(video, window, stride, progress=progress)]
    if not clips:
        raise TatsError("No videos to label. Name at least one.")
    pair, model = None, None
    if run:
        from tats.train.run import load_model, read_settings, require_held

        settings = read_settings(Path(run))
        pair, model = (settings.tracks, settings.tokens), load_model(Path(run), settings)
    options: dict[str, Any] = extraction_options(pair, backbone, tracker) | {
        "tracker_dir": tracker_dir,
        "device": device,
    }
    extract_examples = partial(extract, prune=True, overwrite=True, progress=progress, **options)
    report, usable = cached_examples(examples, "examples", extract_examples, progress=progress)
    known = open_store(report.store, report.features)
    if run and pair:
        require_held(pair, [known.tracks, known.tokens], "these options give", Path(run))

    engine, execution = split_options(options)
    stages, distinct = clip_stages(engine), list({clip.id: clip for _, clip in clips}.values())
    by_id: dict[str, Prediction] = {}
    with closing(extract_in_memory(distinct, stages, engine.decoder, execution, progress=progress)) as results:
        first = next(results)  # Decoding is under way before anything else loads.
        from tats.predict.comparing import label_clips
        from tats.train.run import untrained_model
        from tats.train.scoring import clips_at_once, embed_clips, embed_in_memory

        where, ids, embeddings = pick_device(device), [], []
        model = (model or untrained_model(known.tokens)).to(where)
        for some in _batches(chain([first], results), clips_at_once(where)):
            by_id |= {one.wanted.source.id: Prediction("", error=printable(one.error)) for one in some if one.error}
            if made := [as_clip(one, stages) for one in some if not one.error]:
                ids += [clip.id for clip in made]
                embeddings.append(embed_in_memory(made, model, where))
    if ids:
        import torch

        support = embed_clips(known, [clip.id for clip in usable], model, where)
        found = label_clips(model, torch.cat(embeddings), support, usable, allow_none, none_below)
        by_id |= dict(zip(ids, found, strict=True))
    return [replace(by_id[clip.id], video=name, start=clip.start_seconds, end=clip.end_seconds) for name, clip in clips]


def _batches(results: Iterator[Extracted], size: int) -> Iterator[list[Extracted]]:
    while batch := list(islice(results, size)):
        yield batch

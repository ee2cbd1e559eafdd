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
from tats.extract.choice import clip_stages, text_stages
from tats.extract.memory import arrays_of, as_clip, extract_in_memory
from tats.extract.settings import Execution, Settings, split_options
from tats.extract.stage import Extracted
from tats.hardware import pick_device
from tats.names import name_key
from tats.predict.by_name import listed_classes, require_words
from tats.predict.examples import cached_examples
from tats.predict.features import NAME_READER, USUAL_BACKBONES, check_windows, clips_of, extraction_options
from tats.predict.prediction import Prediction
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.store import open_store


def predict(
    videos: Location | Sequence[Location],
    examples: Location | None = None,
    run: Location | None = None,
    *,
    classes: str | Sequence[str] | None = None,
    names: bool = True,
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

    `examples` is a folder of class folders, or a CSV list with labels. Their features are cached between calls, and
    with `names` their labels are read as text too. `classes` are names that need no example.
    """
    check_windows(window, stride)
    require_range("--none-below", none_below or 0, -1, 1)
    listed = listed_classes(classes)
    if not examples and not listed:
        raise TatsError('Say what to look for: --examples DIR with clips of each action, or --classes "wave,clap".')
    if not examples and (run or allow_none or none_below is not None):
        raise TatsError("--run, --allow-none and --none-below need --examples. With names alone, leave them out.")
    named = [videos] if isinstance(videos, str | os.PathLike) else videos
    clips = [entry for video in named for entry in clips_of(video, window, stride, progress=progress)]
    if not clips:
        raise TatsError("No videos to label. Name at least one.")
    distinct = list({clip.id: clip for _, clip in clips}.values())
    given: dict[str, Any] = {"backbone": backbone, "tracker": tracker, "tracker_dir": tracker_dir, "device": device}
    if examples:
        deciding = {"names": names, "allow_none": allow_none, "threshold": none_below}
        by_id = _from_examples(distinct, examples, Path(run) if run else None, listed, given, deciding, progress)
    else:
        by_id = _from_names(
            distinct, listed, split_options({"backbone": backbone or NAME_READER, "device": device}), progress
        )
    return [replace(by_id[clip.id], video=name, start=clip.start_seconds, end=clip.end_seconds) for name, clip in clips]


def _from_examples(
    clips: Sequence[ClipSource],
    examples: Location,
    run: Path | None,
    listed: Sequence[str],
    given: dict[str, Any],
    deciding: dict[str, Any],
    progress: bool,
) -> dict[str, Prediction]:
    settings, pair, backbone = None, None, given["backbone"] or USUAL_BACKBONES
    if run:
        from tats.train.run import load_model, read_settings, require_held

        settings = read_settings(run)
        pair = settings.tracks, settings.tokens
        backbone = given["backbone"] or [one.origin["backbone"] for one in (settings.tokens, *settings.encoders)]
    options = given | extraction_options(pair, backbone, given["tracker"])
    options = {name: value for name, value in options.items() if value is not None}
    extract_examples = partial(extract, prune=True, overwrite=True, progress=progress, **options)
    report, usable = cached_examples(examples, "examples", extract_examples, progress=progress)
    known, shown = open_store(report.store, report.features), {str(clip.label) for clip in usable}
    if run and pair:
        require_held(pair, [known.tracks, known.tokens], "these options give", run)
    if only_named := [name for name in listed if name_key(name) not in map(name_key, shown)]:
        require_words(only_named, sorted(shown))

    engine, execution = split_options(options)
    stages, by_id = clip_stages(engine), dict[str, Prediction]()
    with closing(extract_in_memory(clips, stages, engine.decoder, execution, progress=progress)) as results:
        first = next(results)  # Decoding is under way before anything else loads.
        from tats.models.encoders import pooled_encoders
        from tats.predict.comparing import label_clips
        from tats.train.run import untrained_model
        from tats.train.scoring import clips_at_once, embed_clips, embed_in_memory

        where, encoders, ids, embeddings = pick_device(execution.device), pooled_encoders(known), [], []
        model = load_model(run, settings, encoders) if run and settings else untrained_model(known.tokens, encoders)
        model.to(where)
        for some in _batches(chain([first], results), clips_at_once(where)):
            by_id |= {one.wanted.source.id: Prediction("", error=printable(one.error)) for one in some if one.error}
            if made := [as_clip(one, stages) for one in some if not one.error]:
                ids += [clip.id for clip in made]
                embeddings.append(embed_in_memory(made, model, where))
    if ids:
        import torch

        support = embed_clips(known, [clip.id for clip in usable], model, where)
        found = label_clips(model, torch.cat(embeddings), support, usable, only_named, **deciding)
        by_id |= dict(zip(ids, found, strict=True))
    return by_id


def _from_names(
    clips: Sequence[ClipSource], classes: Sequence[str], how: tuple[Settings, Execution], progress: bool
) -> dict[str, Prediction]:
    """Needs no tracks and no tokens."""
    import torch

    from tats.models.encoders import PooledEncoder
    from tats.models.moving_tokens import mean_unit
    from tats.models.names import name_vectors
    from tats.predict.comparing import ranked

    require_words(classes, ())
    stages, by_id, texts = text_stages(how[0]), {}, None
    with closing(extract_in_memory(clips, stages, how[0].decoder, how[1], progress=progress)) as results:
        for result in results:
            if result.error:
                by_id[result.wanted.source.id] = Prediction("", error=printable(result.error))
                continue
            pooled = [
                (features, mean_unit(arrays["vectors"])) for features, arrays in arrays_of(result, stages, "pooled")
            ]
            if texts is None:
                texts = name_vectors(
                    classes, [PooledEncoder(features, len(vector)) for features, vector in pooled], trusted=True
                )
            scores = ranked(classes, (texts @ torch.cat([vector for _, vector in pooled])).softmax(dim=0).tolist())
            by_id[result.wanted.source.id] = Prediction("", next(iter(scores)), scores)
    return by_id


def _batches(results: Iterator[Extracted], size: int) -> Iterator[list[Extracted]]:
    while batch := list(islice(results, size)):
        yield batch

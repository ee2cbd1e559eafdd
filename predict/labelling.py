"""From videos and examples to predictions.

torch is imported late, so that a new video is already being decoded and tracked while it loads.
"""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from tats.errors import TatsError, require_range
from tats.extract import extract
from tats.hardware import pick_device
from tats.predict.features import cached_examples, check_windows, clips_of, extract_clips, extraction_options
from tats.predict.prediction import Prediction
from tats.store import open_store
from tats.store.layout import Location
from tats.user_cache import cache_folder


def predict(
    videos: Location | Sequence[Location],
    examples: Location,
    run: Location | None = None,
    *,
    backbone: str | None = None,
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
    clips = [entry for video in named for entry in clips_of(video, window, stride)]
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
    extract_examples = partial(extract, prune=True, progress=progress, **options)
    report, usable = cached_examples(examples, "examples", extract_examples, progress=progress)
    known = open_store(report.store, report.features)
    if run and pair:
        require_held(pair, [known.tracks, known.tokens], "these options give", Path(run))

    # Beside the examples and not in /tmp, which is often small or in memory.
    with tempfile.TemporaryDirectory(dir=cache_folder(), prefix="videos-") as folder:
        new = extract_clips([clip for _, clip in clips], folder, options, progress=progress)
        from tats.predict.comparing import label_clips
        from tats.train.run import untrained_model
        from tats.train.scoring import embed_clips

        where, found = pick_device(device), []
        model = (model or untrained_model(known.tokens)).to(where)
        if new.ids:
            query, support = (
                embed_clips(new, new.ids, model, where),
                embed_clips(known, [clip.id for clip in usable], model, where),
            )
            found = label_clips(model, query, support, usable, allow_none, none_below)
        by_id = dict(zip(new.ids, found, strict=True)) | {
            key: Prediction("", error=text) for key, text in new.failed.items()
        }
    return [replace(by_id[clip.id], video=name, start=clip.start_seconds, end=clip.end_seconds) for name, clip in clips]

"""Scores each new clip against the examples, on its own."""

import os
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import torch

from tats.errors import TatsError, require_range
from tats.extract import extract
from tats.hardware import pick_device
from tats.predict.features import cached_examples, check_windows, clips_of, extract_clips, extraction_options
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.store import open_store
from tats.store.layout import Location
from tats.train.model import FewShotModel
from tats.train.run import load_model, read_settings, require_held, untrained_model
from tats.train.scoring import all_similarities, embed_clips
from tats.user_cache import cache_folder

# The more alike the examples of different classes already are, the more a match must add.
_LEAST_MATCH, _MATCH_PER_UNRELATED = 0.05, 0.4


@dataclass(frozen=True)
class Prediction:
    video: str
    label: str | None = None
    """None for "none of these", and for a video that cannot be read."""
    scores: dict[str, float] | None = None
    """For each class, best first; they sum to 1."""
    nearest: str | None = None
    """The path of the most similar example."""
    match: float | None = None
    """How like that example it is: 1 for a copy, 0 for no more than examples of different classes are."""
    start: float | None = None
    end: float | None = None
    """The window, in seconds."""
    error: str | None = None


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
    settings = read_settings(Path(run)) if run else None
    pair = (settings.tracks, settings.tokens) if settings else None
    options: dict[str, Any] = extraction_options(pair, backbone, tracker) | {
        "tracker_dir": tracker_dir,
        "device": device,
    }
    extract_examples = partial(extract, prune=True, progress=progress, **options)
    report, usable = cached_examples(examples, "examples", extract_examples, progress=progress)
    known = open_store(report.store, report.features)
    if run and pair:
        require_held(pair, [known.tracks, known.tokens], "these options give", Path(run))
    where = pick_device(device)
    model = (load_model(Path(run), settings) if run and settings else untrained_model(known.tokens)).to(where)
    support = embed_clips(known, [clip.id for clip in usable], model, where)

    # Beside the examples and not in /tmp, which is often small or in memory.
    with tempfile.TemporaryDirectory(dir=cache_folder(), prefix="videos-") as folder:
        new = extract_clips([clip for _, clip in clips], folder, options, progress=progress)
        found = (
            _label(model, embed_clips(new, new.ids, model, where), support, usable, allow_none, none_below)
            if new.ids
            else []
        )
        by_id = dict(zip(new.ids, found, strict=True)) | {
            key: Prediction("", error=text) for key, text in new.failed.items()
        }
    return [replace(by_id[clip.id], video=name, start=clip.start_seconds, end=clip.end_seconds) for name, clip in clips]


@torch.no_grad()
def _label(
    model: FewShotModel,
    query: torch.Tensor,
    support: torch.Tensor,
    examples: Sequence[ClipSource],
    allow_none: bool,
    threshold: float | None,
) -> list[Prediction]:
    classes = sorted({str(clip.label) for clip in examples})
    support_class = torch.tensor([classes.index(str(clip.label)) for clip in examples], device=support.device)
    across, among = (all_similarities(model, clips, support)[None] for clips in (query, support))
    across, among = model.combine(across, among, support_class)
    scores = model.logits(across, among, support_class)[0].softmax(dim=1).cpu()
    unrelated = among[0][support_class[:, None] != support_class].mean()
    if allow_none and threshold is None:
        threshold = max(_LEAST_MATCH, _MATCH_PER_UNRELATED * float(unrelated))
    similarity, nearest = across[0].max(dim=1)
    matches = (similarity - unrelated) / (among[0].diagonal().mean() - unrelated).clamp_min(1e-6)
    predictions = []
    for row, example, match in zip(scores.tolist(), nearest.tolist(), matches.tolist(), strict=True):
        ranked = dict(sorted(zip(classes, row, strict=True), key=lambda entry: -entry[1]))
        label = None if threshold is not None and match < threshold else next(iter(ranked))
        predictions.append(Prediction("", label, ranked, printable(examples[example].path), round(match, 3)))
    return predictions

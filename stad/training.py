"""Trains a detector from a store and annotations."""

import hashlib
import os
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from tats.errors import TatsError, require_choice, require_range, some
from tats.models.model import TokenShape
from tats.runtime.durable import Location
from tats.runtime.hardware import pick_device
from tats.runtime.progress import note
from tats.stad.annotations.annotated import Annotated
from tats.stad.annotations.filmed import films_in_store
from tats.stad.annotations.truth import find_truth, read_truth
from tats.stad.detectors.default import DefaultDetector
from tats.stad.detectors.paper import PaperDetector, pretrained_decoder
from tats.stad.detectors.paper_training import train_paper
from tats.stad.detectors.tube_streams import IN_TUBE
from tats.stad.run import DetectorSettings, Trained, read_detector_settings, with_tokens
from tats.stad.settings import choose_recipe
from tats.store import QueryStore, Store, layout
from tats.train.loop import Schedule
from tats.train.runs.checkpoints import MODEL, STATE, load_tensors, save_tensors
from tats.train.runs.metrics import require_tensorboard
from tats.train.runs.record import SETTINGS
from tats.train.settings import RECIPES
from tats.train.training import RUNS

CONTENT_DIGITS = 16


@dataclass(frozen=True)
class DetectorTraining:
    run: str
    store: str
    recipe: str
    labels: list[str]
    videos: int
    missing_videos: list[str]
    """Annotated for training, but not in the store."""
    short_videos: list[str]
    """They decode to fewer frames than are annotated, and are used as far as they go."""
    tubes_without_person: int
    """Counted in each window. The default recipe learns nothing from a tube in which DETR finds nobody."""
    already_trained: bool
    seconds: float


def default_run(store: Location | None) -> Path:
    return RUNS / f"{Path(layout.locate(store).root).name}-stad"


def train_detector(
    store: Location | None = None,
    run: Location | None = None,
    *,
    truth: Location | None = None,
    root: Location | None = None,
    split: int = 1,
    recipe: str = "default",
    shift: str | None = None,
    shift_fraction: str | None = None,
    train_decoder: bool = False,
    steps: int | None = None,
    seed: int = 0,
    features: Sequence[str] = (),
    tensorboard: bool = False,
    device: str = "auto",
    progress: bool = False,
) -> DetectorTraining:
    """Trains on the split's training videos into the folder `run`, or resumes what is there."""
    started, where = time.perf_counter(), pick_device(device)
    require_choice("--recipe", recipe, RECIPES)
    require_range("--seed", seed, 0, 2**32 - 1)
    require_tensorboard(tensorboard)
    files, truth_file = layout.locate(store), find_truth(truth, root)
    folder = Path(run) if run else default_run(store)
    begun = read_detector_settings(folder) if (folder / SETTINGS).exists() else None
    newest = layout.choose_queries(files, features)
    keeps_own = begun and begun.queries.stands_in_for(newest) and begun.queries in layout.feature_sets(files)
    queries = QueryStore(files, begun.queries if begun and keeps_own else newest)
    if recipe == "default" and not layout.matching_pairs(layout.feature_sets(files), ()):
        raise TatsError(
            f"The default detector also reads tokens, and {files.location} has none. Run `tats stad extract` again "
            "with --tokens, or train with --recipe paper."
        )
    pair = layout.choose_pair(files, features) if recipe == "default" else None
    if pair and begun and (own := begun.pair):
        pair = (own[0], pair[1]) if own[0].stands_in_for(pair[0]) else pair  # A run keeps its tracker's version.
    clips = Store(files, *pair, windows=True) if pair else None
    known = read_truth(truth_file, split, films_in_store(queries))
    data = Annotated(with_tokens(queries, clips), known, known.train_videos)
    chosen = choose_recipe(recipe, len(data.windows), steps, shift, shift_fraction, train_decoder)
    if chosen.replays_decoder:
        for _, name in data.windows:
            queries.require_encoder(name)
    contents = sorted({data.content(video)[:CONTENT_DIGITS] for video in data.clip_of})
    settings = DetectorSettings(
        chosen,
        known.labels,
        seed,
        os.path.abspath(truth_file),
        split,
        queries.features,
        pair,
        _identity(data),
        contents,
        encoders=begun.encoders if begun and pair else clips.encoders if clips else (),
        streams=[*IN_TUBE] if pair else [],
    )
    missing, short = data.coverage.missing_videos, data.coverage.short_videos
    with settings.claim(folder):
        held_out = f"; {len(known.val_videos)} val videos are held out for `stad eval --split val`" * bool(
            known.val_videos
        )
        note(f"{len(data.clip_of)} training videos of {len(known.labels)} classes{held_out}.", show=progress)
        if missing:
            note(f"Left out: {len(missing)} that the store lacks, such as {some(missing, 2)}.", show=progress)
        already_trained = (folder / MODEL).exists()
        if not already_trained:
            _learn(settings, data, clips, Schedule(folder, chosen.steps, seed, tensorboard, progress), where)
    return DetectorTraining(
        run=str(folder),
        store=files.location,
        recipe=recipe,
        labels=known.labels,
        videos=len(data.clip_of),
        missing_videos=missing,
        short_videos=short,
        tubes_without_person=load_tensors(folder / MODEL, facts_only=True)[1].get("tubes_without_person", 0),
        already_trained=already_trained,
        seconds=round(time.perf_counter() - started, 2),
    )


def _learn(
    settings: DetectorSettings, data: Annotated, clips: Store | None, schedule: Schedule, device: torch.device
) -> None:
    assert schedule.run
    channels = settings.queries.settings["query_channels"]
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        decoder = pretrained_decoder(settings.queries) if settings.recipe.replays_decoder else None
        model: Trained = (
            DefaultDetector(settings.labels, TokenShape.of(clips.tokens), channels, settings.encoders)
            if clips is not None
            else PaperDetector(settings.recipe, settings.labels, channels, decoder).to(device)
        )
    if isinstance(model, PaperDetector):
        train_paper(model, data, schedule)
        facts = {"heads": decoder.heads} if decoder else {}
    else:
        assert clips is not None
        facts = {"tubes_without_person": model.learn(data, clips, schedule)}
    save_tensors(schedule.run / MODEL, model.state_dict(), facts)
    (schedule.run / STATE).unlink(missing_ok=True)


def _identity(data: Annotated) -> str:
    digest = hashlib.sha256("\n".join(data.truth.labels).encode())
    for video in data.clip_of:
        digest.update(data.content(video).encode())
        for tube in data.truth.by_video[video]:
            digest.update(tube.label.encode() + tube.frames.tobytes() + tube.boxes.tobytes())
    return digest.hexdigest()

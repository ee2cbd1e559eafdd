"""A few-shot run: its settings, and the model and the store that go with them."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch

from tats.errors import TatsError
from tats.models.default import TRAINED_STREAMS, DefaultModel
from tats.models.encoders import PooledEncoder
from tats.models.model import FewShotModel, TokenShape
from tats.models.own import OwnModel, is_own
from tats.models.paper import PaperModel
from tats.models.points.selection import PointSettings
from tats.models.streams import UNRECORDED
from tats.models.streams.transformer import NARROWEST
from tats.runtime.durable import Location
from tats.store import FeatureSet, Store, layout
from tats.train.data.splits import Splits
from tats.train.runs.checkpoints import MODEL, STATE, load_tensors
from tats.train.runs.record import SETTINGS, RunRecord, require_held
from tats.train.runs.upgrade import upgraded
from tats.train.settings import DEFAULT, EpisodeShape, OwnRecipe, Recipe


@dataclass(frozen=True)
class RunSettings(RunRecord):
    FORMAT, VERSION, COMMAND, KNOWN_STREAMS = "tats-run", 2, "tats train", TRAINED_STREAMS
    KEYS: ClassVar = {"seen_clips": "witnesses"}

    recipe: Recipe
    shape: EpisodeShape
    seed: int
    processes: int
    splits: Splits
    tracks: FeatureSet
    tokens: FeatureSet
    benchmark: str | None
    clips_sha256: str
    """Of the training and validation clips, so that a run resumes only on the data it began with."""
    seen_clips: Mapping[str, list[str]]
    """The contents of the clips that the run saw, by class: they recognise the same data in any store."""
    by_group: bool = False
    """Whether its episodes keep groups apart."""
    width: int = NARROWEST
    """Of the default recipe's transformer."""
    encoders: Sequence[FeatureSet] = ()
    """The further encoders whose pooled vectors it was trained beside. It works without them too."""

    @classmethod
    def parts(cls, record: dict[str, Any]) -> dict[str, Any]:
        kind = OwnRecipe if is_own(record["recipe"]["name"]) else Recipe
        return {
            "recipe": kind(**record["recipe"] | {"points": PointSettings(**record["recipe"]["points"])}),
            "shape": EpisodeShape(**record["shape"]),
            "splits": Splits(**record["splits"]),
            "tracks": FeatureSet(**record["tracks"]),
            "tokens": FeatureSet(**record["tokens"]),
            "encoders": [FeatureSet(**one) for one in record.get("encoders", ())],
        }

    def fixed_beside_recipe(self) -> dict[str, Any]:
        return {
            "way": self.shape.way,
            "shot": self.shape.shot,
            "seed": self.seed,
            "by-group": self.by_group,
            "processes": self.processes,
            **{f"{split} classes": self.splits.classes[split] for split in ("train", "val")},
            "tracks": self.tracks.name,
            "tokens": self.tokens.name,
            "clips_sha256": self.clips_sha256,
        }

    @property
    def stream_keys(self) -> Sequence[str]:
        return self.streams or UNRECORDED

    @property
    def model_shape(self) -> dict[str, Any]:
        classes = len(self.splits.classes["train"])
        return {"recipe": self.recipe.name, "points": self.recipe.points, "classes": classes, "width": self.width}

    def build_model(self, encoders: Sequence[PooledEncoder] = (), named: Collection[str] = ()) -> FewShotModel:
        """A user's own model only if it is among those `named` just now: a run's file must not choose code to run."""
        if is_own(self.recipe.name) and self.recipe.name in named:
            return OwnModel(self.recipe.name, TokenShape.of(self.tokens), self.recipe.points)
        return new_model(self.tokens, encoders, self.stream_keys, **self.model_shape)


@contextmanager
def seeded(seed: int, device: torch.device | None = None) -> Iterator[None]:
    """Seeds torch on the CPU and on a CUDA `device`, and gives the caller's generators back afterwards."""
    gpus = [device] if device and device.type == "cuda" else []
    with torch.random.fork_rng(devices=gpus):
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


def new_model(
    tokens: FeatureSet,
    encoders: Sequence[PooledEncoder],
    streams: Collection[str],
    recipe: str,
    points: PointSettings,
    classes: int,
    width: int,
) -> FewShotModel:
    """One of ours. Never imports."""
    if is_own(recipe):
        raise TatsError(_unnamed("It", recipe))
    if recipe == "paper":
        return PaperModel(TokenShape.of(tokens), points, classes)
    return DefaultModel(TokenShape.of(tokens), points, classes, encoders, width, streams)


def _unnamed(what: str, recipe: str) -> str:
    return (
        f"{what} was trained with the model {recipe!r}, which is not part of tats. Only train, eval and sweep use "
        "such a model, and only if you name it with --recipe, which runs its code."
    )


def untrained_model(
    tokens: FeatureSet,
    encoders: Sequence[PooledEncoder] = (),
    points: PointSettings = DEFAULT.points,
    streams: Collection[str] = TRAINED_STREAMS,
) -> DefaultModel:
    return DefaultModel(TokenShape.of(tokens), points, 0, encoders, streams=streams).eval()


def read_settings(run: Path) -> RunSettings:
    return RunSettings.read(run)


def load_model(
    run: Path, settings: RunSettings, encoders: Sequence[PooledEncoder] = (), named: Collection[str] = ()
) -> FewShotModel:
    name = settings.recipe.name
    if is_own(name) and name not in named:
        raise TatsError(_unnamed(f"The run in {run}", name))
    tensors, _ = load_tensors(run / MODEL)
    with seeded(settings.seed):
        model = settings.build_model(encoders, named)
    try:
        model.load_state_dict(upgraded(tensors, model))
    except (RuntimeError, KeyError) as error:
        if is_own(name):
            raise TatsError(f"{run / MODEL} does not fit {name} as it is now. Undo the edit, or train anew.") from error
        raise TatsError(f"{run / MODEL} does not belong with {run / SETTINGS}. Restore the run's own files.") from error
    return model.eval()


def episodes_done(run: Path, settings: RunSettings) -> int:
    """A run that is passed on without its training state counts as finished."""
    if not (run / STATE).exists():
        return settings.recipe.episodes
    return int(load_tensors(run / STATE, facts_only=True)[1]["step"] * settings.processes)


def open_store_for(path: Location | None, run: Path, settings: RunSettings, features: Sequence[str] = ()) -> Store:
    """The store's copy of the features that the run was trained on."""
    files = layout.locate(path)
    held = layout.feature_sets(files)
    if features:
        held = [chosen for pair in layout.matching_pairs(held, features) for chosen in pair]
    require_held([settings.tracks, settings.tokens], held, f"{files.location} has", run)
    return Store(files, settings.tracks, settings.tokens, wishes=features)

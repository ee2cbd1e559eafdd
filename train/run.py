"""A few-shot run: its settings, and the model and the store that go with them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch

from tats.durable import Location
from tats.errors import TatsError
from tats.models.default import TRAINED_STREAMS, DefaultModel
from tats.models.encoders import PooledEncoder
from tats.models.model import FewShotModel, TokenShape
from tats.models.paper import PaperModel
from tats.models.points.selection import PointSettings
from tats.models.streams.transformer import NARROWEST
from tats.store import FeatureSet, Store, layout
from tats.train.data.splits import Splits
from tats.train.runs.checkpoints import MODEL, STATE, load_tensors
from tats.train.runs.record import SETTINGS, RunRecord, require_held
from tats.train.runs.upgrade import upgraded
from tats.train.settings import DEFAULT, EpisodeShape, Recipe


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
        return {
            "recipe": Recipe(**record["recipe"] | {"points": PointSettings(**record["recipe"]["points"])}),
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
    def model_shape(self) -> dict[str, Any]:
        classes = len(self.splits.classes["train"])
        return {"recipe": self.recipe.name, "points": self.recipe.points, "classes": classes, "width": self.width}

    def build_model(self, encoders: Sequence[PooledEncoder] = ()) -> FewShotModel:
        return new_model(self.tokens, encoders, **self.model_shape)


def new_model(
    tokens: FeatureSet, encoders: Sequence[PooledEncoder], recipe: str, points: PointSettings, classes: int, width: int
) -> FewShotModel:
    if recipe == "paper":
        return PaperModel(TokenShape.of(tokens), points, classes)
    return DefaultModel(TokenShape.of(tokens), points, classes, encoders, width)


def untrained_model(
    tokens: FeatureSet, encoders: Sequence[PooledEncoder] = (), points: PointSettings = DEFAULT.points
) -> DefaultModel:
    return DefaultModel(TokenShape.of(tokens), points, 0, encoders).eval()


def read_settings(run: Path) -> RunSettings:
    return RunSettings.read(run)


def load_model(run: Path, settings: RunSettings, encoders: Sequence[PooledEncoder] = ()) -> FewShotModel:
    tensors, _ = load_tensors(run / MODEL)
    with torch.random.fork_rng(devices=[]):
        model = settings.build_model(encoders)
    try:
        model.load_state_dict(upgraded(tensors, model))
    except (RuntimeError, KeyError) as error:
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

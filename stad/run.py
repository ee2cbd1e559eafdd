"""A detector's folder: its settings and weights. Nothing in it is a pickle."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch

from tats.checkpoints.folder import below
from tats.errors import TatsError, some
from tats.models.model import TokenShape
from tats.runtime.durable import Location
from tats.stad.detectors.default import DefaultDetector
from tats.stad.detectors.paper import PaperDetector
from tats.stad.detectors.tube_streams import IN_TUBE
from tats.stad.detectors.upgrade import upgraded
from tats.stad.detr.network import Decoder
from tats.stad.settings import DetectorRecipe
from tats.store import FeatureSet, QueryStore, Store, layout
from tats.train.runs.checkpoints import MODEL, load_tensors
from tats.train.runs.record import RunRecord, require_held

Trained = DefaultDetector | PaperDetector


@dataclass(frozen=True)
class DetectorSettings(RunRecord):
    FORMAT, VERSION, COMMAND, KNOWN_STREAMS = "tats-detector", 2, "tats stad train", IN_TUBE
    KEYS: ClassVar = {"clips_sha256": "lessons_sha256"}

    recipe: DetectorRecipe
    labels: list[str]
    seed: int
    truth: str
    split: int
    queries: FeatureSet
    pair: tuple[FeatureSet, FeatureSet] | None
    """Tracks and tokens, which only the default recipe reads."""
    clips_sha256: str
    """Of the training clips and their boxes, so that a run resumes only on the data it began with."""
    contents: list[str]
    """The start of each training video's SHA-256, so that none is ever tested on."""
    encoders: Sequence[FeatureSet] = ()
    """Further ones, whose pooled vectors the default recipe reads."""

    @property
    def features(self) -> list[FeatureSet]:
        return [self.queries, *(self.pair or ()), *self.encoders]

    @classmethod
    def parts(cls, record: dict[str, Any]) -> dict[str, Any]:
        return {
            "recipe": DetectorRecipe(**record["recipe"]),
            "queries": FeatureSet(**record["queries"]),
            "pair": record["pair"] and tuple(FeatureSet(**one) for one in record["pair"]),
            "encoders": [FeatureSet(**one) for one in record.get("encoders", ())],
        }

    def fixed_beside_recipe(self) -> dict[str, Any]:
        features = [one.name for one in self.features]
        return {"seed": self.seed, "features": features, "clips_sha256": self.clips_sha256}


def read_detector_settings(run: Path) -> DetectorSettings:
    return DetectorSettings.read(run)


def load_detector(run: Path, settings: DetectorSettings, device: torch.device) -> Trained:
    """The default detector stays on the CPU, where it takes milliseconds for a window."""
    tensors, facts = load_tensors(run / MODEL, "tats stad train")
    channels = settings.queries.settings["query_channels"]
    try:
        with torch.random.fork_rng(devices=[]):
            if settings.pair:
                tensors = upgraded(tensors, TokenShape.of(settings.pair[1]))
                width = len(tensors["classifier.weights"])
                model: Trained = DefaultDetector(
                    settings.labels, TokenShape.of(settings.pair[1]), channels, settings.encoders, width
                )
            else:
                decoder = (
                    Decoder(below(tensors, "decoder."), facts["heads"]) if settings.recipe.replays_decoder else None
                )
                model = PaperDetector(settings.recipe, settings.labels, channels, decoder).to(device)
        model.load_state_dict(tensors)
    except (KeyError, RuntimeError) as error:
        raise TatsError(
            f"{run / MODEL} does not belong with its settings.json. Restore the run's own files."
        ) from error
    return model.eval()


def open_caches(
    store: Location | None, run: Path, settings: DetectorSettings, features: Sequence[str] = ()
) -> tuple[QueryStore, Store | None]:
    """The store's copy of the features that the run was trained on, or else a later version of them."""
    files = layout.locate(store)
    held = layout.feature_sets(files)
    if features:
        held = [
            *layout.matching_queries(held, features),
            *(one for pair in layout.matching_pairs(held, features) for one in pair),
            *(one for one in held if one.kind == "pooled"),
        ]
    require_held(settings.features, held, f"{files.location} has", run)
    queries = next(one for one in layout.versions_of(settings.queries, held) if one in held)
    return QueryStore(files, queries), Store(files, *settings.pair, windows=True) if settings.pair else None


def with_tokens(queries: QueryStore, clips: Store | None) -> QueryStore:
    """Counts a clip whose tokens failed as failed, and refuses where they were never extracted."""
    if clips is None:
        return queries
    content = dict(zip(clips.ids, clips.column("footage"), strict=True))
    lacking = []
    for clip_id, names in list(queries.windows.items()):
        if errors := [clips.failed[name] for name in names if name in clips.failed]:
            queries.failed[clip_id] = errors[0]
            del queries.windows[clip_id]
        elif any(content.get(name) != queries.fact(name, "footage") for name in names):
            lacking.append(clip_id)
    if lacking:
        raise TatsError(
            f"{queries.files.location} has queries but not the same frames' tokens for {some(lacking)}. "
            "Run `tats stad extract` again with --tokens."
        )
    return queries

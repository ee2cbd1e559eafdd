"""Which encoders, tracker and trained weights a recogniser sees with. Making one loads none of them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from tats.errors import TatsError, some
from tats.extract.choice import clip_stages, distinct_encoders, text_stages
from tats.extract.encoders.stage import Encoder, EncoderStage, find_encoder
from tats.extract.settings import Execution, Settings, settings_of
from tats.extract.stage import Stage, feature_sets_of
from tats.runtime.durable import Location
from tats.store import FeatureSet, Store
from tats.store.layout import first_lacking

if TYPE_CHECKING:
    from tats.models.encoders import PooledEncoder
    from tats.models.model import FewShotModel

USUAL_BACKBONES = ("dinov2-small", "xclip-base")
"""By accuracy for their cost: docs/results.md has both."""


def extraction_options(
    pair: tuple[FeatureSet, FeatureSet] | None, backbone: str | Sequence[str] | None, tracker: str | None
) -> dict[str, Any]:
    """A run needs the very tracks and tokens that it was trained on."""
    trained = settings_of(*pair) if pair else {}
    require_named(trained.get("tracker", ""), tracker)
    return trained | {name: value for name, value in (("backbone", backbone), ("tracker", tracker)) if value}


def require_named(recorded: str, given: str | None) -> None:
    """A file may be someone else's, and reading one must not import code that it names."""
    if ":" in recorded and given is None:
        raise TatsError(f"It was made with the tracker {recorded!r}. To run that code, name it with --tracker.")


@dataclass(frozen=True)
class Trained:
    """All that scoring needs of a run."""

    shape: Mapping[str, Any]
    weights: Mapping[str, np.ndarray]

    def model(self, tokens: FeatureSet, encoders: Sequence[PooledEncoder], streams: Sequence[str]) -> FewShotModel:
        import torch

        from tats.models.points.selection import PointSettings
        from tats.train.run import new_model

        shape = {**self.shape, "points": PointSettings(**self.shape["points"])}
        with torch.random.fork_rng(devices=[]):
            model = new_model(tokens, encoders, streams, **shape)
        model.load_state_dict({name: torch.tensor(value) for name, value in self.weights.items()})
        return model.eval()


@dataclass(frozen=True)
class Setup:
    settings: Settings
    device: str = "auto"
    trained: Trained | None = None
    names_alone: bool = False
    """Clips then need no tracks and no tokens."""
    expected: Sequence[FeatureSet] = field(default=(), compare=False)
    """What its examples or its run were made with."""
    streams: Sequence[str] | None = None
    """The keys that its run or its file recorded. None takes all that there are."""

    @classmethod
    def of(
        cls,
        made: Location | Store | None,
        *,
        names_alone: bool = False,
        backbone: str | Sequence[str] | None = None,
        tracker: str | None = None,
        tracker_dir: str | None = None,
        device: str = "auto",
    ) -> Setup:
        """With the settings of the run or the store that is `made`, or else the usual ones."""
        sets, trained, streams = list[FeatureSet](), None, None
        if isinstance(made, Store):
            sets = [made.tracks, made.tokens, *made.encoders]
        elif made:
            from tats.train.run import load_model, read_settings

            run = read_settings(Path(made))
            weights = {name: value.numpy() for name, value in load_model(Path(made), run).state_dict().items()}
            sets, streams = [run.tracks, run.tokens, *run.encoders], run.streams
            trained = Trained(run.model_shape | {"points": asdict(run.recipe.points)}, weights)
        backbones = backbone or list(dict.fromkeys(one.origin["backbone"] for one in sets[1:])) or USUAL_BACKBONES
        options = extraction_options((sets[0], sets[1]) if sets else None, backbones, tracker)
        return cls(Settings(**options, tracker_dir=tracker_dir), device, trained, names_alone, sets[:2], streams)

    @property
    def execution(self) -> Execution:
        return Execution(device=self.device)

    @cached_property
    def stages(self) -> list[Stage]:
        stages = text_stages(self.settings) if self.names_alone else clip_stages(self.settings)
        self._require(feature_sets_of(stages), self.expected)
        return stages

    @staticmethod
    def _require(made: Sequence[FeatureSet], expected: Sequence[FeatureSet]) -> None:
        if lacking := first_lacking(expected, made):
            needed, others = lacking
            raise TatsError(
                f"It was made with {needed.describe()}, and these options give other {needed.kind}: {others}. "
                "Name the same --backbone and --tracker, or make it again."
            )

    @property
    def stream_keys(self) -> Sequence[str]:
        from tats.models.default import TRAINED_STREAMS
        from tats.models.streams import UNRECORDED

        if unknown := set(self.streams or ()) - set(TRAINED_STREAMS):
            raise TatsError(f"This recogniser uses the streams {some(sorted(unknown))}. Upgrade tats.")
        return TRAINED_STREAMS if self.streams is None else self.streams or UNRECORDED

    @property
    def pooled_encoders(self) -> list[PooledEncoder]:
        from tats.models.encoders import PooledEncoder

        stages = (stage for stage in self.stages if isinstance(stage, EncoderStage))
        return [
            PooledEncoder(features, stage.encoder.sizes.pooled_channels)
            for stage in stages
            for features in stage.feature_sets
            if features.kind == "pooled"
        ]

    def moment_encoders(self, *, reading: bool) -> list[Encoder]:
        """The one that gives tokens, and if names are to be read, those that can. Others need not be at hand."""
        first = find_encoder(self.settings.backbones[0], self.settings.image_size)
        tokens = [one for one in self.expected if one.kind == "tokens"]
        self._require(EncoderStage(first, self.settings, first=True).feature_sets if tokens else (), tokens)
        readers = (one for one in distinct_encoders(self.settings) if one.family.reads_text) if reading else ()
        return [first, *readers]

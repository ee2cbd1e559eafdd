"""What the models must know of the encoders behind a store's features."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tats.checkpoints.encoders import family_of_type
from tats.checkpoints.encoders.family import Family, Unrelated
from tats.store import FeatureSet, Store


def family(features: FeatureSet) -> Family:
    model_type = features.origin.get("model_type") or _by_preprocessing(features.settings)
    return family_of_type(model_type, features.origin.get("backbone", features.name))


def _by_preprocessing(settings: Mapping[str, Any]) -> str:
    """A set that records no type is one of these four."""
    if "filter" not in settings:
        return "dinov2"
    if "resized_short_side" not in settings:
        return "siglip"
    return "xclip" if settings["resized_short_side"] == settings["image_size"] else "vjepa2"


@dataclass(frozen=True)
class PooledEncoder:
    features: FeatureSet
    channels: int

    @property
    def backbone(self) -> str:
        return str(self.features.origin["backbone"])

    @property
    def unrelated(self) -> Unrelated:
        return family(self.features).unrelated


def pooled_encoders(store: Store) -> Sequence[PooledEncoder]:
    if not store.encoders or not len(store):
        return ()
    widths = {one.features: one.vectors.shape[1] for one in store[store.ids[0]].pooled.values()}
    return [PooledEncoder(features, widths[features.name]) for features in store.encoders]

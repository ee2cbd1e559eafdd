"""What the models must know of the encoders behind a store's features."""

from collections.abc import Sequence
from dataclasses import dataclass

from tats.store import FeatureSet, Store


@dataclass(frozen=True)
class Unrelated:
    """An encoder's mean cosine between clips of different places. The mixer sees only how far above this a pair is."""

    scene: float
    layout: float
    pooled: float


# Measured on JHMDB's training classes; `make bench ARGS="unrelated STORE"` prints them.
UNRELATED = {
    "dinov2": Unrelated(0.16, 0.33, 0.16),
    "siglip": Unrelated(0.69, 0.16, 0.69),
    "xclip": Unrelated(0.23, 0.11, 0.23),
    "vjepa2": Unrelated(0.64, 0.58, 0.64),
}


def family(features: FeatureSet) -> str:
    """Each prepares its frames in a way of its own, which a feature set records."""
    settings = features.settings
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
        return UNRELATED[family(self.features)]


def pooled_encoders(store: Store) -> Sequence[PooledEncoder]:
    if not store.encoders or not len(store):
        return ()
    widths = {one.features: one.vectors.shape[1] for one in store[store.ids[0]].pooled.values()}
    return [PooledEncoder(features, widths[features.name]) for features in store.encoders]

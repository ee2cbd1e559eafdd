"""Finds in a store the feature sets that an extraction with some settings would give."""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from tats.errors import TatsError
from tats.runtime.durable import Location, listed
from tats.store import FeatureSet, layout, open_store


def backbones_of(backbone: str | Sequence[str]) -> list[str]:
    """A+B is the tokens of A with the pooled vectors of B."""
    names = [os.fspath(name) for name in listed(backbone)]
    return [part for name in names for part in ([name] if os.path.exists(name) else name.split("+"))]


def stored_features(store: Location, settings: Mapping[str, Any], features: Sequence[str]) -> tuple[str, ...]:
    """Their names. `features` settles what the `settings` leave open."""
    wishes = [*features, *(f"{key}={value}" for key, value in settings.items() if key != "backbone")]
    if "backbone" not in settings:
        data = open_store(store, wishes)
        return tuple(one.name for one in (data.tracks, data.tokens, *data.encoders))
    backbones, files = settings["backbone"], layout.locate(store)
    held = layout.feature_sets(files)

    def made_by(backbone: str, kind: str, sets: Sequence[FeatureSet]) -> list[FeatureSet]:
        spellings = (backbone, os.path.abspath(backbone))
        return [one for one in sets if one.kind == kind and one.origin.get("backbone") in spellings]

    def lacking(what: str, backbone: str) -> TatsError:
        return TatsError(
            f"{files.location} has no {what} of {backbone}; `tats inspect-store` lists what it has. Give the sweep "
            "its SOURCE to extract them."
        )

    if not (token_sets := made_by(backbones[0], "tokens", held)):
        raise lacking("tokens", backbones[0])
    data = open_store(store, [*wishes, f"backbone={token_sets[0].origin['backbone']}"])
    pooled = made_by(backbones[0], "pooled", data.pooled)[:1]
    for backbone in backbones[1:]:
        pooled += (sets := made_by(backbone, "pooled", data.pooled))[:1]
        # A model passes over a set that some clips lack, and its row would still bear the name.
        if not sets or sets[0] not in open_store(store, [data.tracks.name, data.tokens.name, sets[0].name]).encoders:
            raise lacking("complete pooled vectors", backbone)
    return tuple(one.name for one in (data.tracks, data.tokens, *pooled))

"""Caches DETR's queries, and with them the tokens that the default detector reads."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from tats.extract.job import Report, run_job
from tats.extract.settings import settings_of, split_options
from tats.extract.trackers.stage import BUILT_IN
from tats.runtime.durable import Location
from tats.sources import Source
from tats.stad.detr.stage import QuerySettings, QueryStage, find_detector
from tats.store import layout
from tats.store.files import Files

_TOKEN_OPTIONS = {"backbone", "tracker", "tracker_dir", "frames", "grid", "image_size"}
_SEGMENT_WINDOWS = 16


def extract_queries(
    source: Location | Source,
    store: Location,
    *,
    tokens: bool | None = None,
    root: Location | None = None,
    lists: Location | None = None,
    prune: bool = False,
    overwrite: bool = False,
    progress: bool = False,
    **options: Any,
) -> Report:
    """Adds whatever `store` lacks of `source`. `options` are the fields of QuerySettings, Settings and Execution.

    Tracks and `tokens` are extracted in the same pass if an option for them is given, or the store has some.
    """
    asked = bool(options.keys() & _TOKEN_OPTIONS)
    held = {} if asked or tokens is False else _token_options(Files(store), options)
    tokens = bool(asked or held) if tokens is None else tokens
    stage, options = query_stage(options)
    settings, execution = split_options(held | options)
    stage = replace(stage, decoder=settings.decoder)  # Both must count the same frames.
    return run_job(
        source,
        store,
        settings,
        execution,
        window_stages=[stage],
        tokens=tokens,
        root=root,
        lists=lists,
        prune=prune,
        overwrite=overwrite,
        progress=progress,
    )


def query_stage(options: Mapping[str, Any]) -> tuple[QueryStage, dict[str, Any]]:
    """The stage that `options` describe, and those that are the engine's."""
    own = {key: value for key, value in options.items() if key in QuerySettings.__dataclass_fields__}
    rest = {"segment_clips": _SEGMENT_WINDOWS} | {key: value for key, value in options.items() if key not in own}
    settings, (engine, _) = QuerySettings(**own), split_options(rest)
    return QueryStage(settings, find_detector(settings.detector), engine.precision, engine.decoder), rest


def _token_options(files: Files, options: Mapping[str, Any]) -> dict[str, Any]:
    """The settings of the store's only tracks and tokens, if they need no code or files that only the user can name."""
    pairs = layout.matching_pairs(layout.feature_sets(files), ()) if layout.holds_store(files) else []
    held = settings_of(*pairs[0]) if len(pairs) == 1 else {}
    agrees = all(options.get(key, value) == value for key, value in held.items())
    return held if agrees and held.get("tracker") in BUILT_IN else {}

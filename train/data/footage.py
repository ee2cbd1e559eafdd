"""Which of a store's clips are the same footage, as each other or as those that a run has seen."""

import re
from collections.abc import Sequence

from tats.errors import TatsError
from tats.models.encoders import family
from tats.sources.benchmarks import BENCHMARKS, NO_XCLIP, Benchmark
from tats.sources.origins import Origins, source_video
from tats.store import Store

_DIGITS = 16
_SEEN = object()


def benchmark_of(store: Store) -> Benchmark | None:
    names = store.listed["benchmark"].drop_null().unique().to_pylist()
    return BENCHMARKS.get(names[0]) if names else None


def refuse_seen_labels(store: Store) -> None:
    benchmark = benchmark_of(store)
    if not benchmark or benchmark.name != "kinetics":
        return
    if any(family(features).saw_kinetics for features in (store.tokens, *store.encoders)):
        raise TatsError(f"{NO_XCLIP} To leave a later encoder out, add --features {store.tokens.name}.")


def origins_of(store: Store, by_group: bool | None = None) -> Origins:
    """By default groups count, except in a benchmark: its published protocol takes each listed clip as its own."""
    if benchmark_of(store) and not by_group:
        return Origins.of(store.ids, [None] * len(store), [None] * len(store))
    named = zip(store.column("group"), store.labels, store.ids, strict=True)
    groups = [group or source_video(label or "", clip_id) for group, label, clip_id in named]
    if by_group and not any(groups):
        raise TatsError(f"{store.location} has no groups. Extract from a list with a group column.")
    contents, starts, ends = (store.column(name) for name in ("source_sha256", "start", "end"))
    return Origins.of(contents, starts, ends, None if by_group is False else groups)


def clip_contents(store: Store) -> list[str]:
    """For each clip, what a run's settings keep to know it again in any store."""
    if benchmark := benchmark_of(store):
        return [f"{benchmark.family}:{clip_id}" for clip_id in store.ids]
    columns = (store.column(name) for name in ("source_sha256", "start", "end"))
    return [f"{sha256[:_DIGITS]}:{start}:{end}" for sha256, start, end in zip(*columns, strict=True)]


def classes_overlapping(store: Store, seen: Sequence[str]) -> set[str]:
    """Those with a clip that overlaps one of these `clip_contents`."""
    if not seen:
        return set()
    own = clip_contents(store)
    origins = Origins.of(*zip(*map(_parsed, [*own, *seen]), strict=True))
    pairs = origins.crossings([*store.labels, *[_SEEN] * len(seen)])
    return {str(store.labels[min(pair)]) for pair in pairs if max(pair) >= len(own)}


def _parsed(content: str) -> tuple[str, float | None, float | None]:
    if not (parts := re.fullmatch(rf"([0-9a-f]{{{_DIGITS}}}):(.+):(.+)", content)):
        return content, None, None
    start, end = (None if text == "None" else float(text) for text in (parts[2], parts[3]))
    return parts[1], start, end

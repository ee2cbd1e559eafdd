"""What each stream is worth, and what training adds."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np

from benchmarks.accuracy.mixer import Fitter
from benchmarks.accuracy.sets import Rows, set_accuracy, shown
from benchmarks.accuracy.tasks import Embedded
from benchmarks.data.suite import JUDGED, ClipSet
from tats.models.default import DefaultModel
from tats.models.mixer import shipped
from tats.models.streams import STREAMS
from tats.store import Store
from tats.train import evaluate, train
from tats.train.run import load_model, read_settings, untrained_model


def _across(embedded: Sequence[Embedded], fitted: Mapping[str, Any], without: Sequence[str] = ()) -> str:
    figures = [set_accuracy(clips, fitted, (1,), without=without)[0] for clips in embedded]
    return f"{shown(figures)}, mean {np.mean(figures):.1f}"


def stream_ablation(sets: Mapping[str, ClipSet]) -> Rows:
    """The shipped mixer, not fitted again."""
    embedded = [Embedded(sets[name], untrained_model(sets[name].store.tokens)) for name in JUDGED if name in sets]
    yield "all", _across(embedded, shipped())
    for stream in STREAMS:
        yield f"without {stream.name}", _across(embedded, shipped(), [stream.name])


def training_gain(sets: Mapping[str, ClipSet], run: Path) -> Iterator[tuple[str, str]]:
    """Trains on JHMDB's training classes, from a mixer that has seen neither its test classes nor Order."""
    fitted, store = Fitter(sets).fit(without="JHMDB"), sets["JHMDB"].store
    splits = run.with_suffix(".csv")
    splits.write_text("label,split\n" + "".join(f"{label},train\n" for label in sets["JHMDB training"].contests[0]))
    with mock.patch("tats.models.mixer.shipped", lambda: fitted):
        train(store.location, run, splits=splits, features=[store.tracks.name, store.tokens.name], progress=True)
    model = load_model(run, read_settings(run))
    assert isinstance(model, DefaultModel)
    judged = [sets[name] for name in JUDGED if name in sets]
    yield "training-free", _across([Embedded(clips, untrained_model(store.tokens)) for clips in judged], fitted)
    embedded = [Embedded(clips, model) for clips in judged]
    yield "trained", _across(embedded, model.mixer.fitted())
    yield "trained, without the transformer", _across(embedded, model.mixer.fitted(), ["transformer"])


def generated_gain(objects: Store, runs: Path, episodes: int | None) -> Iterator[tuple[str, str]]:
    """Both recipes for the same number of episodes, on the test classes of the generated objects."""
    for recipe in ("default", "paper"):
        episodes = train(objects.location, runs / recipe, recipe=recipe, episodes=episodes, progress=True).episodes
        result = evaluate(objects.location, runs / recipe)
        yield f"{recipe}, {episodes} episodes", f"{result.accuracy:.1f}"
    yield "training-free", f"{result.untrained_accuracy:.1f}"

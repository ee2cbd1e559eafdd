"""Which classes a model is tested on, and that its run has not learnt them."""

from dataclasses import dataclass
from pathlib import Path

from tats.errors import TatsError, some
from tats.runtime.names import name_key
from tats.sources.benchmarks import BENCHMARKS
from tats.store import Store
from tats.train.data.footage import benchmark_of, classes_overlapping
from tats.train.data.splits import given_splits, listed_labels, refuse_shared_clips, respelt, seeded_splits
from tats.train.run import RunSettings


@dataclass(frozen=True)
class HeldOut:
    split: str
    classes: list[str]
    origin: str


def held_out(
    store: Store, settings: RunSettings | None, split: str | None, splits: Path | None, split_seed: int
) -> HeldOut:
    """`split` is test where there are splits, and otherwise all."""
    known = given_splits(store, splits) if splits else None
    if known is None and split != "all":
        # On the data that a run was trained on, its own splits hold. Another benchmark has its own.
        benchmark = benchmark_of(store)
        if settings and (benchmark is None or benchmark.name == settings.benchmark) and _classes_met(store, settings):
            known = respelt(settings.splits, store)
        if known is None or not set(known.classes[split or "test"]) & set(store.labels):
            known = given_splits(store, None) or known
    split = split or ("test" if known else "all")
    if split == "all":
        return HeldOut(split, listed_labels(store), "the store")
    known = known or seeded_splits(listed_labels(store), None, split_seed)
    refuse_shared_clips(store, known)
    return HeldOut(split, known.classes[split], known.origin)


def _classes_met(store: Store, settings: RunSettings) -> dict[str, set[str]]:
    """The store's classes that hold footage the run has seen, each with the splits that it saw that in."""
    here, there = benchmark_of(store), BENCHMARKS.get(settings.benchmark or "")
    met: dict[str, set[str]] = {}
    for split in ("train", "val"):
        labels = settings.splits.classes[split]
        found = classes_overlapping(
            store, [content for label in labels for content in settings.seen_clips.get(label, ())]
        )
        if here and there and here.family == there.family:  # Their classes are the same, whichever videos they drew.
            found.update(labels)
        for label in found:
            met.setdefault(label, set()).add(split)
    return met


def seen_classes(store: Store, tested: HeldOut, settings: RunSettings, run: Path) -> list[str]:
    """Refuses held-out classes that are not held out. Equal names in unrelated data are only reported."""
    classes, split, met = tested.classes, tested.split, _classes_met(store, settings)
    leaked = [label for label in classes if met.get(label, set()) - {split}]
    if leaked and split != "all":
        raise TatsError(
            f"The run in {run} was trained or validated on {some(leaked)}, so they cannot be {split} classes. "
            "Use the run's own splits, or train again with these."
        )
    learnt = settings.splits.classes["train"] + (settings.splits.classes["val"] if split != "val" else [])
    names = {name_key(label) for label in learnt}
    return [label for label in classes if name_key(label) in names]

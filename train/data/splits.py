"""Which classes are for training, validation and testing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tats.errors import TatsError, some, suggestion
from tats.runtime.names import Names, name_key
from tats.sources.clips import SPLITS
from tats.sources.table import read_table
from tats.store import Store
from tats.train.data.footage import benchmark_of, origins_of
from tats.train.settings import USUAL_WAY


@dataclass(frozen=True)
class Splits:
    classes: Mapping[str, list[str]]
    """The labels of train, val and test."""
    origin: str


def _grouped(split_of: Mapping[str, str], origin: str) -> Splits:
    return Splits({split: sorted(label for label in split_of if split_of[label] == split) for split in SPLITS}, origin)


def listed_labels(store: Store) -> list[str]:
    """Includes classes whose clips all failed, so that they are reported and not quietly dropped."""
    labels = sorted(store.listed["label"].drop_null().unique().to_pylist())
    if len(labels) < 2:
        raise TatsError(
            f"{store.location} has {'only the class ' + labels[0] if labels else 'no labels'}. Extract from a "
            "folder with one subfolder for each class, or from a list with a label column."
        )
    return labels


def choose_splits(store: Store, file: Path | None, way: int | None, seed: int) -> Splits:
    """Those that are given, or else seeded ones."""
    splits = given_splits(store, file) or seeded_splits(listed_labels(store), way, seed)
    refuse_shared_clips(store, splits)
    return splits


def given_splits(store: Store, file: Path | None) -> Splits | None:
    """From the user's file, or else from the source that was extracted."""
    labels = listed_labels(store)
    if file is not None:
        return _read_splits(file, labels, store.location)
    split_of: dict[str, str] = {}
    pairs = set(zip(store.listed["label"].to_pylist(), store.listed["split"].to_pylist(), strict=True))
    for label, split in sorted(pair for pair in pairs if None not in pair):
        if split_of.setdefault(label, split) != split:
            raise TatsError(
                f"The class {label!r} of {store.location} has clips in both {split_of[label]} and {split}, but "
                "few-shot splits divide classes. Give --splits a CSV "
                "with the columns label,split (or, in eval, use --split all)."
            )
    benchmark = benchmark_of(store)
    origin = f"{benchmark.name}, {benchmark.split_origin}" if benchmark else "the source"
    return _grouped(split_of, origin) if split_of else None


def _read_splits(file: Path, labels: Sequence[str], store: str) -> Splits:
    spellings = defaultdict(list)
    for label in labels:
        spellings[_folded(label)].append(label)
    split_of: dict[str, str] = {}
    for row in read_table(file, ["label", "split"]):
        written = row.required("label")
        row.required("split")
        matches = [written] if written in labels else spellings[_folded(written)]
        if len(matches) != 1:
            raise row.error(f"{store} has no class {written!r}; it has {some(labels)}.{suggestion(written, labels)}")
        split = str(row.split())
        if split_of.setdefault(matches[0], split) != split:
            raise row.error(f"the class {written!r} is in both {split_of[matches[0]]} and {split}. Keep it in one.")
    if not split_of:
        raise TatsError(f"{file} lists no classes. Add a row for each below the header.")
    return _grouped(split_of, file.name)


def _folded(label: str) -> str:
    # Spreadsheets turn 007 into 7.
    return label.lstrip("0") if label.isdigit() else name_key(label)


def seeded_splits(labels: Sequence[str], way: int | None, seed: int) -> Splits:
    """About 64 / 12 / 24 percent, as the benchmarks have, while each split can fill an episode."""
    count = len(labels)
    way = way or min(USUAL_WAY, max(2, (count + 1) // 2))
    test = min(max(way, round(0.24 * count)), count - way)
    test = test if test >= 2 else 0
    val = max(way, round(0.12 * count)) if count >= 4 * way else 0
    names = ["test"] * test + ["val"] * val + ["train"] * (count - test - val)
    order = np.random.default_rng(seed).permutation(count)
    return _grouped({labels[position]: name for position, name in zip(order, names, strict=True)}, f"seed {seed}")


def refuse_shared_clips(store: Store, splits: Splits) -> None:
    """Groups may cross: splits divide classes, and one actor usually does them all."""
    split_of = {label: split for split, labels in splits.classes.items() for label in labels}
    sides = [split_of.get(label or "") for label in store.labels]
    for first, second in origins_of(store).crossings(sides)[:1]:
        raise TatsError(
            f"{store.ids[first]} ({sides[first]}) and {store.ids[second]} ({sides[second]}) are the same video, or "
            "overlap in it. Remove or trim one and extract again, or put their classes in one split with --splits."
        )


def respelt(splits: Splits, store: Store) -> Splits:
    """A run's splits, with its classes as this store spells them."""
    names = Names(listed_labels(store))
    classes = {split: sorted({names.find(one) or one for one in labels}) for split, labels in splits.classes.items()}
    return Splits(classes, splits.origin)

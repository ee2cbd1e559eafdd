"""A store's TATs and our episodes, for a plain PyTorch DataLoader."""

import operator
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch.utils.data import Dataset, Sampler, default_collate
from torch.utils.data._utils.collate import default_collate_fn_map

from tats.errors import require_choice, require_range
from tats.models.points.placed import PlacedTats, placed_tats
from tats.models.points.selection import PointSettings
from tats.runtime.durable import Location
from tats.sources.clips import SPLITS
from tats.store import Store, open_store
from tats.train.data.episodes import draw_episodes, fit_shape, make_pool, training_episode
from tats.train.data.footage import refuse_seen_labels
from tats.train.data.loader import points_rng
from tats.train.data.splits import choose_splits, listed_labels


class Drawn(NamedTuple):
    """A clip of a training episode, which gets fresh points."""

    number: int
    seed: tuple[int, ...]


class _Item(dict[str, Any]):
    """Its tokens are a row of a batch that is stacked already."""

    stacked: torch.Tensor
    rows: Sequence[torch.Tensor]


def _collate(items: Sequence[_Item], **_: Any) -> dict[str, Any]:
    """As PyTorch would, less a copy of the tokens that would take a third of the time."""
    first, given = items[0], [item.get("tokens") for item in items]
    untouched = len(given) == len(first.rows) and all(map(operator.is_, given, first.rows))
    return {
        key: first.stacked if key == "tokens" and untouched else default_collate([item[key] for item in items])
        for key in first
    }


default_collate_fn_map[_Item] = _collate


class TatDataset(Dataset[dict[str, Any]]):
    """Clips in the order of `store.ids`, each with the points that `tats eval` gives it.

    An item has `tokens` [T, N, D], `xy` [T, N, 2] in fractions of the frame, `visible` and `live` [T, N], `label`
    (a position in `classes`, or -1 for none) and `id`.
    """

    def __init__(
        self,
        store: Location | Store | None = None,
        points: int = 256,
        *,
        selection: str = "random",
        seed_frames: str = "all",
        features: str | Sequence[str] = (),
    ) -> None:
        self.points = PointSettings(points=points, selection=selection, seed_frames=seed_frames)
        self.store = store if isinstance(store, Store) else open_store(store, features)
        self.classes = sorted({label for label in self.store.labels if label is not None})
        numbers = {label: number for number, label in enumerate(self.classes)}
        self.labels = [-1 if label is None else numbers[label] for label in self.store.labels]

    def __len__(self) -> int:
        return len(self.store)

    def __getitem__(self, index: int | Drawn) -> dict[str, Any]:
        return dict(self.__getitems__([index])[0])

    def __getitems__(self, indices: Sequence[int | Drawn]) -> Sequence[dict[str, Any]]:
        """What a DataLoader calls for a batch."""
        drawn, clips = [index if isinstance(index, Drawn) else Drawn(index, ()) for index in indices], []
        for number, seed in drawn:
            clip = self.store[self.store.ids[number]]
            clips.append(placed_tats(clip, self.points, points_rng(clip, seed)))
        batch = PlacedTats.stack(clips).as_dict()
        columns = {key: [stacked[place] for place in range(len(drawn))] for key, stacked in batch.items()}
        items = []
        for place, (number, _) in enumerate(drawn):
            tensors = {key: rows[place] for key, rows in columns.items()}
            items.append(item := _Item(tensors, label=self.labels[number], id=self.store.ids[number]))
            item.stacked, item.rows = batch["tokens"], columns["tokens"]
        return items


class EpisodeSampler(Sampler[list[int | Drawn]]):
    """A `batch_sampler`. Each batch is an episode: the support clips class by class, then the queries likewise.

    For the split train they are those of `tats train`, and for val, test and all those of `tats eval`, given the same
    options. `shape` has the way and the queries, which shrink to fit as they do there.
    """

    def __init__(
        self,
        dataset: TatDataset,
        split: str = "test",
        *,
        way: int | None = None,
        shot: int = 1,
        queries: int = 1,
        episodes: int = 10_000,
        seed: int = 0,
        splits: Location | None = None,
        split_seed: int = 0,
        by_group: bool | None = None,
    ) -> None:
        require_choice("split", split, (*SPLITS, "all"))
        require_range("queries", queries, 1, 1000)
        require_range("episodes", episodes, 1, 10**8)
        for name, value in (("seed", seed), ("split_seed", split_seed)):
            require_range(name, value, 0, 2**32 - 1)
        store, self._episodes, self._seed = dataset.store, episodes, seed
        refuse_seen_labels(store)
        if split == "all":
            self.classes = listed_labels(store)
        else:
            self.classes = choose_splits(store, Path(splits) if splits else None, way, split_seed).classes[split]
        self._pool, self._trains = make_pool(store, self.classes, by_group=by_group), split == "train"
        self.shape = fit_shape(store, self._pool, split, way, shot, queries)
        numbers = {clip_id: number for number, clip_id in enumerate(store.ids)}
        self._numbers = np.array([numbers[clip_id] for clip_id in self._pool.ids])

    def __len__(self) -> int:
        return self._episodes

    def __iter__(self) -> Iterator[list[int | Drawn]]:
        if self._trains:
            for seed in ((self._seed, step, 0) for step in range(self._episodes)):
                numbers = self._numbers[training_episode(self._pool, self.shape, seed)[0].clips[0]].tolist()
                yield [Drawn(number, (*seed, place)) for place, number in enumerate(numbers)]
        else:
            drawn = draw_episodes(self._pool, self.shape, self._episodes, np.random.default_rng(self._seed))
            yield from (self._numbers[clips].tolist() for clips in drawn.clips)

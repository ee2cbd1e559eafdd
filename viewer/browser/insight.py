"""What the models make of a clip: the weight of each point, similar clips, and DETR's people."""

from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tats.pictures.footage import path_frames
from tats.store import Clip, QueryStore, Store, layout
from tats.train.run import load_model, read_settings, untrained_model
from tats.train.scoring import all_similarities, embed_clips

_CANDIDATES, _SHOWN = 32, 8
_LEAST_PERSON = 0.5


class Insight:
    def __init__(self, store: Store, run: Path | None, features: Sequence[str]) -> None:
        self._store, self._features = store, features
        self._model = load_model(run, read_settings(run)) if run else untrained_model(store.tokens)
        self._embedding = lru_cache(maxsize=2048)(self._embed)
        self._scenes = lru_cache(maxsize=1)(self._scenes_of)

    def weights(self, clip: Clip) -> np.ndarray:
        """[P], 1 for the point that counts most and 0 for those that the model leaves out."""
        weights = self._model.point_weights(clip)
        return np.asarray(np.where(weights > 0, (weights / (weights.max() + 1e-30)).clip(1e-4), 0))

    def _embed(self, clip_id: str) -> torch.Tensor:
        return embed_clips(self._store, [clip_id], self._model, torch.device("cpu"))[0]

    def _scenes_of(self, numbers: Sequence[int]) -> np.ndarray:
        scenes = np.stack([self._store.mean_cls(self._store.ids[number]) for number in numbers])
        return np.asarray(scenes / (np.linalg.norm(scenes, axis=1, keepdims=True) + 1e-9))

    def similar(self, clip: Clip, among: Sequence[int] | None = None) -> list[dict[str, Any]]:
        """Embedding a whole store would take minutes, so the model ranks the clips whose CLS tokens are nearest."""
        ids, labels = self._store.ids, self._store.labels
        candidates = range(len(ids)) if among is None else tuple(among)
        order = np.argsort(-self._scenes(candidates) @ clip.cls.mean(axis=0))
        nearest = [candidates[place] for place in order[: _CANDIDATES + 1]]
        if not (numbers := [number for number in nearest if ids[number] != clip.id]):
            return []
        others = torch.stack([self._embedding(ids[number]) for number in numbers])
        rows = all_similarities(self._model, torch.cat([self._embedding(clip.id)[None], others]), others)[None]
        with torch.no_grad():
            scores = self._model.likeness(rows[:, :1], rows[:, 1:], torch.arange(len(others)))[0].flatten().tolist()
        ranked = sorted(zip(scores, numbers, strict=True), reverse=True)[:_SHOWN]
        return [{"id": ids[number], "label": labels[number], "score": round(score, 3)} for score, number in ranked]

    @cached_property
    def _queries(self) -> QueryStore | None:
        """Of several sets, the first that matches."""
        sets = layout.matching_queries(layout.feature_sets(self._store.files), self._features)
        return QueryStore(self._store.files, sets[0]) if sets else None

    def boxes(self, clip: Clip) -> list[list[list[float]]] | None:
        """For each position of the paths: (identity, score, centre and size) of the people in the nearest key frame.

        An identity is a chain of matched queries, and starts anew in each window.
        """
        queries = self._queries
        if queries is None or clip.id not in queries.windows:
            return None
        names = queries.windows[clip.id]
        if queries.fact(names[0], "footage") != self._store.fact(clip.id, "footage"):
            return None
        starts = clip.frame_indices[0] + np.cumsum([0, *(queries.fact(name, "frame_count") for name in names[:-1])])
        read, steps = lru_cache(maxsize=1)(queries.__getitem__), []
        for frame in path_frames(clip):
            window = read(names[np.searchsorted(starts, frame, side="right") - 1])
            key = int(np.abs(window.frame_indices - frame).argmin())
            chains = np.arange(window.person.shape[1])
            for following in window.following[:key]:
                chains = following[chains]
            rows = np.column_stack([np.arange(len(chains)), window.person[key, chains], window.boxes[key, chains]])
            steps.append(rows[rows[:, 1] >= _LEAST_PERSON].round(4).tolist())
        return steps

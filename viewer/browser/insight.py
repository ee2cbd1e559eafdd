"""What the models make of a clip: the weight of each point, and similar clips."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import torch

from tats.errors import DamagedStore
from tats.store import Clip, Store
from tats.train.run import load_model, read_settings, untrained_model
from tats.train.scoring import all_similarities, embed_clips

_CANDIDATES, _SHOWN = 32, 8


class Insight:
    def __init__(self, store: Store, run: Path | None) -> None:
        self._store = store
        self._model = load_model(run, read_settings(run)) if run else untrained_model(store.tokens)
        self._embedding = lru_cache(maxsize=2048)(self._embed)
        self._scenes = lru_cache(maxsize=1)(self._scenes_of)

    def weights(self, clip: Clip) -> np.ndarray:
        """[P], 1 for the point that counts most and 0 for those that the model leaves out."""
        weights = self._model.point_weights(clip)
        return np.asarray(np.where(weights > 0, (weights / (weights.max() + 1e-30)).clip(1e-4), 0))

    def _embed(self, clip_id: str) -> torch.Tensor:
        return embed_clips(self._store, [clip_id], self._model, torch.device("cpu"))[0]

    def _scenes_of(self, numbers: Sequence[int]) -> tuple[list[int], np.ndarray]:
        """Those of the clips that can be read, and their unit vectors."""
        found = {}
        for number in numbers:
            with suppress(DamagedStore):
                found[number] = self._store.mean_cls(self._store.ids[number])
        scenes = np.stack(list(found.values()))
        return list(found), scenes / (np.linalg.norm(scenes, axis=1, keepdims=True) + 1e-9)

    def similar(self, clip: Clip, among: Sequence[int] | None = None) -> list[dict[str, Any]]:
        """Embedding a whole store would take minutes, so the model ranks the clips whose CLS tokens are nearest."""
        ids, labels = self._store.ids, self._store.labels
        candidates, scenes = self._scenes(range(len(ids)) if among is None else tuple(among))
        embeddings = {}
        for place in np.argsort(-scenes @ clip.cls.mean(axis=0))[: _CANDIDATES + 1]:
            if ids[number := candidates[place]] != clip.id:
                with suppress(DamagedStore):
                    embeddings[number] = self._embedding(ids[number])
        if not embeddings:
            return []
        others = torch.stack(list(embeddings.values()))
        rows = all_similarities(self._model, torch.cat([self._embedding(clip.id)[None], others]), others)[None]
        with torch.no_grad():
            scores = self._model.likeness(rows[:, :1], rows[:, 1:], torch.arange(len(others)))[0].flatten().tolist()
        ranked = sorted(zip(scores, embeddings, strict=True), reverse=True)[:_SHOWN]
        return [{"id": ids[number], "label": labels[number], "score": round(score, 3)} for score, number in ranked]

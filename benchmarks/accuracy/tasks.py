"""Episodes from a set, with every similarity worked out once, so that many mixers can be tried on them.

Shapes: E episodes, Q queries, S support clips, W classes, M streams.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch

from benchmarks.data.suite import ClipSet
from tats.models.default import DefaultModel
from tats.models.head import mixed_scores
from tats.models.mixer import Mixer, Support
from tats.models.names import name_logits, name_vectors
from tats.models.points.playing import AS_FILMED, Playing
from tats.runtime.hardware import pick_device
from tats.train.data.episodes import draw_episodes, make_pool
from tats.train.scoring import all_similarities, embed_clips
from tats.train.settings import EpisodeShape


@dataclass(frozen=True)
class Task:
    """Episodes of one kind."""

    mixer: Mixer
    across: torch.Tensor  # [E, Q, S, 2 + M]
    among: torch.Tensor  # [E, S, S, 2 + M]
    support_class: torch.Tensor
    by_name: tuple[torch.Tensor, torch.Tensor] | None
    """Each name's score for the queries [E, Q, W] and for the support clips [E, S, W]."""

    @cached_property
    def support(self) -> Support:
        return self.mixer.read(self.among, self.support_class)

    def logits(self, some: Any = slice(None)) -> torch.Tensor:
        support = Support(*(part[some] for part in vars(self.support).values()))
        logits = mixed_scores(self.mixer, support, self.across[some], self.among[some], self.support_class)
        if self.by_name is None:
            return logits
        return logits + name_logits(self.by_name[0][some], self.by_name[1][some], self.support_class, self.mixer.names)

    @torch.no_grad()
    def accuracy(self) -> float:
        """Query q is of class q."""
        return 100 * float((self.logits().argmax(dim=-1) == torch.arange(self.across.shape[1])).float().mean())


class Embedded:
    """A set as one model sees it."""

    def __init__(self, clips: ClipSet, model: DefaultModel) -> None:
        self.clips, self.model, self._device = clips, model, pick_device()
        self._pools = [make_pool(clips.store, classes) for classes in clips.contests]
        self._ids = [clip_id for pool in self._pools for clip_id in pool.ids]
        self._embeddings, self._table, self._by_name = cache(self._embed), cache(self._compare), cache(self._read)

    def _embed(self, playing: Playing) -> torch.Tensor:
        return embed_clips(self.clips.store, self._ids, self.model.to(self._device), self._device, playing)

    def _compare(self, twins: Playing | None) -> torch.Tensor:
        rows = torch.cat([self._embeddings(playing) for playing in (AS_FILMED, twins) if playing])
        return all_similarities(self.model, rows, rows).cpu()

    def _read(self, names: tuple[str, ...], encoder: int) -> torch.Tensor:
        """[clips, classes]."""
        encoders = self.model.encoders
        vectors = self._embeddings(AS_FILMED)[:, -sum(one.channels for one in encoders) :].cpu()
        own = vectors.split([one.channels for one in encoders], dim=1)[encoder]
        return own @ name_vectors(names, encoders[encoder : encoder + 1]).T

    def _drawn(self, shape: EpisodeShape, count: int, seed: int) -> list[np.ndarray]:
        """Classes [E, W], supports [E, W, K] and queries [E, W, Q], numbered through all the contests."""
        parts, classes, clips = [], 0, 0
        for pool in self._pools:
            fitting = EpisodeShape(way=min(shape.way, len(pool.classes)), shot=shape.shot, queries=shape.queries)
            drawn = draw_episodes(pool, fitting, count // len(self._pools), np.random.default_rng(seed))
            parts.append((drawn.classes + classes, drawn.support + clips, drawn.query + clips))
            classes, clips = classes + len(pool.classes), clips + len(pool.ids)
        return [np.concatenate(column) for column in zip(*parts, strict=True)]

    def task(
        self,
        way: int = 5,
        shot: int = 1,
        twins: Playing | None = None,
        *,
        count: int,
        seed: int = 0,
        encoder: int | None = None,
        names: Sequence[str] = (),
        without: Sequence[str] = (),
    ) -> Task:
        """With `twins`, every other class is the one before it, in other clips that are played that way.

        `encoder` is the number of a further one to use, and `names` are the classes', for it to read.
        """
        if twins:
            pairs = -(-way // 2)
            classes, *drawn = self._drawn(EpisodeShape(way=max(2, pairs), shot=2 * shot, queries=2), count, seed)
            drawn = [clips[:, :pairs].reshape(len(clips), 2 * pairs, -1)[:, :way] for clips in drawn]
            first, second = drawn[0][:, np.arange(way) // 2 * 2, :1], np.arange(way)[:, None] % 2 == 1
            # A set's clips face either way, and a class that is told from its mirror must face one.
            opposed = self._table(twins)[..., 2 + self.model.mixer.streams.index("heading")].numpy() < 0
            drawn = [clips + len(self._ids) * (second ^ (opposed[clips, first] & twins.mirrored)) for clips in drawn]
        else:
            classes, *drawn = self._drawn(EpisodeShape(way=way, shot=shot), count, seed)
        support, query = (torch.from_numpy(clips).flatten(1) for clips in drawn)
        own = [name for name in self.model.mixer.streams if name not in without]
        columns = [0, 1, *(2 + self.model.mixer.streams.index(name) for name in own)]
        columns += [] if encoder is None else [2 + len(self.model.mixer.streams) + encoder]
        table = self._table(twins)[..., columns]
        across, among = (table[clips[:, :, None], support[:, None]] for clips in (query, support))
        by_name = None
        if names and encoder is not None:
            scores, asked = self._by_name(tuple(names), encoder), torch.from_numpy(classes)[:, None]
            by_name = scores[query[..., None], asked], scores[support[..., None], asked]
        further = [] if encoder is None else [self.model.encoders[encoder].unrelated]
        mixer = Mixer(own, self.model.mixer.unrelated, further, self.model.mixer.known)
        return Task(mixer, across, among, torch.arange(query.shape[1]).repeat_interleave(shot), by_name)

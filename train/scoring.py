"""Embeds each clip once, then scores episodes in batches."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch

from tats.errors import TatsError
from tats.models.model import FewShotModel
from tats.models.names import name_vectors
from tats.models.own import OwnModel
from tats.models.points.playing import AS_FILMED, Playing
from tats.runtime.progress import progress_bar
from tats.store import Clip, Store
from tats.train.data.cache import ClipCache
from tats.train.data.episodes import Episodes, Pool
from tats.train.data.loader import Request, load_batches, prepared_batch
from tats.train.interval import over_episodes
from tats.train.spill import SpilledRows

# What is worked on at once: on a CPU it should fit the cache, on a GPU fill the device.
_CPU_CLIPS, _GPU_CLIPS = 8, 64
_CPU_NUMBERS, _GPU_NUMBERS = 1 << 21, 1 << 27
_MOST_HELD_BYTES = 500_000_000
"""For the embeddings, and again for the table of all their similarities."""
Embeddings = torch.Tensor | SpilledRows


@dataclass(frozen=True)
class Score:
    """In percent."""

    accuracy: float
    ci95: float
    per_class: dict[str, float]
    guesses: np.ndarray
    """int [E, W, Q], the class that each query was given, as a position in the pool's classes."""


def embed_clips(
    store: Store | ClipCache,
    ids: Sequence[str],
    model: FewShotModel,
    device: torch.device,
    playing: Playing = AS_FILMED,
    *,
    progress: bool = False,
) -> torch.Tensor:
    embeddings = torch.empty(len(ids), model.embedding_width, device=device)
    _embed_into(embeddings, store, ids, model, playing, progress)
    return embeddings


@torch.no_grad()
def _embed_into(
    embeddings: Embeddings,
    store: Store | ClipCache,
    ids: Sequence[str],
    model: FewShotModel,
    playing: Playing,
    progress: bool,
) -> None:
    model.eval()
    size = clips_at_once(embeddings.device)
    requests = (Request(ids[start : start + size], None, [playing] * size) for start in range(0, len(ids), size))
    with progress_bar(len(ids), "Embedding", "clip", show=progress) as bar:
        for number, batch in enumerate(load_batches(store, model, requests, embeddings.device)):
            embeddings[number * size : (number + 1) * size] = rows = model.embed(batch)
            bar.update(len(rows))


def clips_at_once(device: torch.device) -> int:
    return _CPU_CLIPS if device.type == "cpu" else _GPU_CLIPS


def score_model(
    store: Store,
    model: FewShotModel,
    pool: Pool,
    sets: Sequence[Episodes],
    device: torch.device,
    *,
    names: bool = False,
    progress: bool = False,
) -> list[Score]:
    """Embeds the clips that were drawn, once for all `sets`, and takes bounded memory however many those are."""
    texts = name_vectors(pool.classes, model.encoders).to(device) if names else None
    drawn = np.unique(np.concatenate([episodes.clips.ravel() for episodes in sets]))
    shape = len(drawn), model.embedding_width
    fits = 4 * shape[0] * shape[1] <= (
        _MOST_HELD_BYTES if device.type != "cuda" else torch.cuda.mem_get_info(device)[0] / 2
    )
    embeddings = torch.empty(shape, device=device) if fits else SpilledRows(*shape, device)
    _embed_into(embeddings, store, [pool.ids[position] for position in drawn], model.to(device), AS_FILMED, progress)
    renumbered = (Episodes(one.classes, *map(drawn.searchsorted, (one.support, one.query))) for one in sets)
    return [score_episodes(model, embeddings, pool, episodes, texts) for episodes in renumbered]


@torch.no_grad()
def embed_in_memory(clips: Sequence[Clip], model: FewShotModel, device: torch.device) -> torch.Tensor:
    return model.eval().embed(prepared_batch(clips, model, None, device).to(device))


def _batch_size(device: torch.device, numbers_each: int) -> int:
    return max(1, (_CPU_NUMBERS if device.type == "cpu" else _GPU_NUMBERS) // numbers_each)


@torch.no_grad()
def all_similarities(model: FewShotModel, first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
    """[A, B, streams]."""
    frames = max(vectors for vectors, _ in model.stream_shapes)
    size = max(32, _batch_size(first.device, len(second) * frames**2))
    table = first.new_empty(len(first), len(second), len(model.stream_shapes))
    for rows, part in zip(first.split(size), table.split(size), strict=True):
        part[:] = model.similarities(rows[None], second[None])[0]
    return table


def _episode_similarities(
    model: FewShotModel, embeddings: Embeddings, query: torch.Tensor, support: torch.Tensor
) -> Iterator[tuple[slice, torch.Tensor, torch.Tensor]]:
    """Some of the episodes at a time, with their query-support and support-support similarities."""
    rows = torch.cat([query, support], dim=1) if model.compares_supports else query
    # Comparing every pair once is one large product, and several times cheaper per pair than gathering.
    most_pairs = min(8 * rows.numel() * support.shape[1], _MOST_HELD_BYTES // (4 * len(model.stream_shapes)))
    table = None
    if isinstance(embeddings, torch.Tensor) and len(embeddings) ** 2 < most_pairs:
        table = all_similarities(model, embeddings, embeddings)
    gathered_at_once = _batch_size(embeddings.device, rows.shape[1] * embeddings.shape[1])

    # Reused, since the kernel takes as long to hand out fresh memory as the comparison does.
    at_once = gathered_at_once * max(rows.shape[1], support.shape[1])
    rooms = torch.empty(2, at_once, embeddings.shape[1], device=embeddings.device)

    def gather(clips: torch.Tensor, room: torch.Tensor) -> torch.Tensor:
        select = (
            embeddings.index_select if isinstance(embeddings, SpilledRows) else partial(torch.index_select, embeddings)
        )
        return select(0, clips.flatten(), out=room[: clips.numel()]).unflatten(0, clips.shape)

    def compared(first: torch.Tensor, second: torch.Tensor) -> torch.Tensor:
        gathered = gather(first, rooms[0])
        supports = gathered[:, query.shape[1] :] if model.compares_supports else gather(second, rooms[1])
        return model.similarities(gathered, supports)

    size = _batch_size(embeddings.device, rows.shape[1] * support.shape[1] * len(model.stream_shapes))
    for some in (slice(start, start + size) for start in range(0, len(rows), size)):
        if table is None:
            similar = torch.cat([*map(compared, *(clips[some].split(gathered_at_once) for clips in (rows, support)))])
        else:
            similar = table[rows[some, :, None], support[some, None]]
        yield some, similar[:, : query.shape[1]], similar[:, query.shape[1] :]


def _episode_logits(
    model: FewShotModel, embeddings: Embeddings, query: torch.Tensor, support: torch.Tensor, support_class: torch.Tensor
) -> Iterator[tuple[slice, torch.Tensor]]:
    """Some of the episodes at a time, with their logits [E, Q, W]."""
    if not isinstance(model, OwnModel):
        for some, across, among in _episode_similarities(model, embeddings, query, support):
            yield some, model.logits(across, among, support_class)
        return
    size = _batch_size(embeddings.device, (query.shape[1] + support.shape[1]) * embeddings.shape[1])
    by_class = support.unflatten(1, (int(support_class[-1]) + 1, -1))
    for some in (slice(start, start + size) for start in range(0, len(query), size)):
        rows = (
            embeddings.index_select(0, one.flatten()).unflatten(0, one.shape) for one in (query[some], by_class[some])
        )
        if (logits := model.scores(*rows)).isnan().any():
            raise TatsError(f"{model.recipe} gave scores that are not numbers. Check it for a division by zero.")
        yield some, logits


def _name_scores(embeddings: Embeddings, texts: torch.Tensor | None) -> torch.Tensor | None:
    """[clips, classes]."""
    if texts is None:
        return None
    parts = torch.arange(len(embeddings), device=embeddings.device).split(1024)
    return torch.cat([embeddings.index_select(0, rows)[:, -texts.shape[1] :] @ texts.T for rows in parts])


@torch.no_grad()
def score_episodes(
    model: FewShotModel, embeddings: Embeddings, pool: Pool, episodes: Episodes, texts: torch.Tensor | None = None
) -> Score:
    """`texts` are the vectors of the pool's class names, if those are to count."""
    device = embeddings.device
    count, way, shot = episodes.support.shape
    query, support = (
        torch.from_numpy(clips.reshape(count, -1)).to(device) for clips in (episodes.query, episodes.support)
    )
    support_class = torch.arange(way, device=device).repeat_interleave(shot)
    classes, by_name = torch.from_numpy(episodes.classes).to(device), _name_scores(embeddings, texts)
    guesses = []
    for some, logits in _episode_logits(model, embeddings, query, support, support_class):
        if by_name is not None:
            of_queries, of_supports = (by_name[clips[some, :, None], classes[some, None]] for clips in (query, support))
            logits += model.named(of_queries, of_supports, support_class)
        guesses.append(logits.argmax(dim=-1))
    guessed = np.take_along_axis(episodes.classes, torch.cat(guesses).cpu().numpy(), axis=1).reshape(count, way, -1)
    right = guessed == episodes.classes[..., None]
    percent = 100 * right.mean(axis=2)  # [E, W]
    totals = np.bincount(episodes.classes.ravel(), percent.ravel(), len(pool.classes))
    draws = np.bincount(episodes.classes.ravel(), minlength=len(pool.classes))
    return Score(
        accuracy=round(float(percent.mean()), 2),
        ci95=over_episodes(percent.mean(axis=1)),
        per_class={
            label: round(float(total / drawn), 2)
            for label, total, drawn in zip(pool.classes, totals, draws, strict=True)
            if drawn
        },
        guesses=guessed,
    )

"""The accuracy suite: the training-free model on five sets of real video that are hard in different ways.

The folder that it is given may hold any of:
  jhmdb/CLASS/*.avi, with JHMDB-GT.pkl; weizmann/CLASS/*.avi; overhead/clips.csv; dark/CLASS/CLASS_GROUP_N.mp4
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import numpy as np
import torch

from tats.extract import extract
from tats.extract.video.opening import open_video
from tats.hardware import pick_device
from tats.pictures.files import add_video
from tats.sources import ClipSource, Source, read_source
from tats.stad.truth import read_truth
from tats.store import Store, open_store
from tats.train.episodes import draw_episodes, make_pool
from tats.train.loader import prepared_batch
from tats.train.motion import MovingTats, describe_motion
from tats.train.run import untrained_model
from tats.train.scoring import embed_clips, score_episodes
from tats.train.selection import select_points, steady_rng
from tats.train.settings import EpisodeShape

JHMDB_TEST = ("golf", "kick_ball", "pick", "pour", "run", "shoot_ball", "shoot_gun", "sit", "swing_baseball", "wave")
ORDERED = ("golf", "pick", "pour", "kick_ball", "sit")
EPISODES = 10_000
_NEAR_PIXELS = 8


def _grouped(folder: Path, group_of: Callable[[ClipSource], str]) -> list[ClipSource]:
    return [replace(clip, group=group_of(clip)) for clip in read_source(folder).clips]


def _jhmdb(data: Path) -> list[ClipSource]:
    return [clip for clip in read_source(data / "jhmdb").clips if clip.label in JHMDB_TEST]


def _order(data: Path, folder: Path) -> list[ClipSource]:
    """A clip of each source video, every other one played backwards, and all encoded alike."""
    clips = []
    for action in ORDERED:
        firsts = {clip.group: clip for clip in reversed(_jhmdb(data)) if clip.label == action}
        for number, clip in enumerate(sorted(firsts.values(), key=lambda clip: clip.id)):
            label, step = (f"{action} backwards", -1) if number % 2 else (action, 1)
            if not (file := folder / label / f"{number}.mp4").exists():
                add_video(file, [frame.rgb() for frame in open_video(clip.path).frames()][::step], 30)
            clips.append(ClipSource(f"{label}/{file.name}", str(file), label))
    return clips


def suite_sources(data: Path, scratch: Path) -> Iterator[Source]:
    sets: list[tuple[str, str, Callable[[], Any]]] = [
        ("JHMDB", "jhmdb", lambda: _jhmdb(data)),
        ("Weizmann", "weizmann", lambda: read_source(data / "weizmann").clips),
        ("Overhead", "overhead", lambda: read_source(data / "overhead" / "clips.csv").clips),
        ("Dark", "dark", lambda: _grouped(data / "dark", lambda clip: Path(clip.path).stem.split("_")[1])),
        ("Order", "jhmdb", lambda: _order(data, scratch.absolute() / "order-videos")),
    ]
    return (Source(name, tuple(clips())) for name, folder, clips in sets if (data / folder).is_dir())


def accuracy(store: Store, classes: list[str], shots: tuple[int, ...]) -> list[float]:
    """At each number of shots. No query meets a support clip of its own group."""
    device = pick_device()
    pool, model = make_pool(store, classes), untrained_model(store.tokens)
    embeddings = embed_clips(store, pool.ids, model.to(device), device)
    shapes = (EpisodeShape(way=min(5, len(classes)), shot=shot) for shot in shots)
    draws = (draw_episodes(pool, shape, EPISODES, np.random.default_rng(0)) for shape in shapes)
    return [score_episodes(model, embeddings, pool, drawn).accuracy for drawn in draws]


def set_accuracy(name: str, store: Store, shots: tuple[int, ...] = (1, 5)) -> list[float]:
    labels = sorted(set(map(str, store.labels)))
    tasks = [[action, f"{action} backwards"] for action in ORDERED] if name == "Order" else [labels]
    return list(np.mean([accuracy(store, classes, shots) for classes in tasks], axis=0))


@torch.no_grad()
def weight_on_actors(store: Store, truth_file: Path) -> tuple[float, float]:
    """The percentage of the model's weight on points within 8 pixels of the annotated box.

    First with each frame's own weights; then with a track's mean weight on every frame, even before its birth.
    """
    tubes, model, shares = read_truth(truth_file).by_video, untrained_model(store.tokens), []
    for clip in map(store.__getitem__, store.ids):
        boxes = tubes[clip.id.rpartition(".")[0]][0].at(clip.frame_indices + 1)[:, None]
        xy = clip.tracks[:, select_points(clip, model.points, steady_rng(clip))]
        near = ((xy >= boxes[..., :2] - _NEAR_PIXELS) & (xy <= boxes[..., 2:] + _NEAR_PIXELS)).all(axis=2)
        tats = prepared_batch([clip], model, None, torch.device("cpu"))
        weights = describe_motion(cast(MovingTats, tats)).shares[0, :, : near.shape[1]].numpy()
        shares.append([(near * weights).sum(axis=1).mean(), near.mean(axis=0) @ weights.mean(axis=0)])
    by_frame, by_track = 100 * np.mean(shares, axis=0)
    return float(by_frame), float(by_track)


def _shown(figures: Sequence[float]) -> str:
    return " / ".join(f"{figure:.1f}" for figure in figures)


def accuracy_suite(data: Path, stores: Path, **options: Any) -> Iterator[tuple[str, str]]:
    """`options` are those of `extract`."""
    for source in suite_sources(data, stores):
        report = extract(source, stores / source.name, progress=True, **options)
        store = open_store(report.store, report.features)
        yield f"{source.name}, {len(store)} clips", _shown(set_accuracy(source.name, store))
        if source.name == "JHMDB" and (truth := data / "jhmdb" / "JHMDB-GT.pkl").is_file():
            yield "JHMDB: weight on the actor, by frame / by track", _shown(weight_on_actors(store, truth))

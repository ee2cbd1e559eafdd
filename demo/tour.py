"""Generates videos, then extracts, trains and evaluates."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tats.demo.figures import ACTIONS, draw_clip, generate_videos, write_video
from tats.extract import extract
from tats.progress import note
from tats.store.layout import Location
from tats.train import Evaluation, evaluate, train

BACKBONE = "dinov2-small"
CLIPS_PER_CLASS = 8
EPISODES = 200


@dataclass(frozen=True)
class Demo:
    videos: str
    new_video: str
    """One more clip, which is in no class folder."""
    store: str
    run: str
    scores: dict[str, Evaluation]


def run_demo(folder: Location = "demo-output", *, device: str = "auto", progress: bool = False) -> Demo:
    videos, store, run = (Path(folder) / name for name in ("videos", "store", "run"))
    note(f"Drawing {CLIPS_PER_CLASS} clips of each of {len(ACTIONS)} actions into {videos}.", show=progress)
    generate_videos(videos, CLIPS_PER_CLASS)
    extract(videos, store, backbone=BACKBONE, device=device, progress=progress)
    train(store, run, episodes=EPISODES, device=device, progress=progress)
    trained = evaluate(store, run, device=device)
    scores = {"no training": evaluate(store, split="test", device=device), "trained": trained}
    new = Path(folder) / "new.mp4"
    write_video(new, draw_clip("wave", np.random.default_rng(1)))
    return Demo(str(videos), str(new), str(store), str(run), scores)

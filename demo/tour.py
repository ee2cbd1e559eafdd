"""Generates videos, then extracts, trains and evaluates."""

from dataclasses import dataclass
from pathlib import Path

from tats.demo.figures import ACTIONS, generate_videos
from tats.extract import extract
from tats.progress import note
from tats.store.layout import Location
from tats.train import Evaluation, evaluate, train

CLIPS_PER_CLASS = 8


@dataclass(frozen=True)
class Demo:
    videos: str
    store: str
    run: str
    scores: dict[str, Evaluation]


def run_demo(folder: Location = "demo-output", *, device: str = "auto", progress: bool = False) -> Demo:
    videos, store, run = (Path(folder) / name for name in ("videos", "store", "run"))
    note(f"Drawing {CLIPS_PER_CLASS} clips of each of {len(ACTIONS)} actions into {videos}.", show=progress)
    generate_videos(videos, CLIPS_PER_CLASS)
    extract(videos, store, backbone="dinov2-small", device=device, progress=progress)
    train(store, run, device=device, progress=progress)
    trained = evaluate(store, run, device=device)
    scores = {"no training": evaluate(store, split="test", device=device), "trained": trained}
    return Demo(str(videos), str(store), str(run), scores)

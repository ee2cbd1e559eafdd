"""Generates videos, then extracts, trains, evaluates and detects."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tats.demo.figures import ACTIONS, FPS, draw_clip, generate_videos
from tats.extract import extract
from tats.pictures.files import write_video
from tats.progress import note
from tats.stad.detection import Detections, detect
from tats.store.files import write_durably
from tats.store.layout import Location
from tats.train import Evaluation, evaluate, train

BACKBONE = "dinov2-small"
CLIPS_PER_CLASS = 8
EPISODES = 200
_DETECTED_ACTIONS = ("bow", "star", "walk", "wave")


@dataclass(frozen=True)
class Demo:
    videos: str
    new_video: str
    """One more clip, which is in no class folder."""
    store: str
    run: str
    scores: dict[str, Evaluation]
    detections: Detections


def run_demo(folder: Location = "demo-output", *, device: str = "auto", progress: bool = False) -> Demo:
    videos, store, run = (Path(folder) / name for name in ("videos", "store", "run"))
    note(f"Drawing {CLIPS_PER_CLASS} clips of each of {len(ACTIONS)} actions into {videos}.", show=progress)
    generate_videos(videos, CLIPS_PER_CLASS)
    extract(videos, store, backbone=BACKBONE, device=device, progress=progress)
    train(store, run, episodes=EPISODES, device=device, progress=progress)
    trained = evaluate(store, run, device=device)
    scores = {"no training": evaluate(store, split="test", device=device), "trained": trained}
    new = Path(folder) / "new.mp4"
    write_video(new, draw_clip("wave", np.random.default_rng(1)), FPS)
    return Demo(str(videos), str(new), str(store), str(run), scores, _detect(Path(folder), device, progress))


def _detect(folder: Path, device: str, progress: bool) -> Detections:
    video, examples = folder / "two-actions.mp4", folder / "examples.csv"
    write_video(video, draw_clip("walk", np.random.default_rng(2), then="star"), FPS)
    rows = (f"videos/{action}/{number}.mp4,{action}\n" for action in _DETECTED_ACTIONS for number in range(2))
    write_durably(examples, "".join(["path,label\n", *rows]).encode())
    drawn = folder / "detected.mp4"
    return detect(video, examples, render=drawn, device=device, progress=progress, backbone=BACKBONE, every=4)

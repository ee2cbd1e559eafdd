"""Generates videos, then labels a clip, finds events, detects, trains and evaluates."""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tats.demo.figures import ACTIONS, FPS, draw_clip, draw_recording, generate_videos, numbered_clip
from tats.errors import TatsError, VideoError
from tats.extract import extract
from tats.extract.video.opening import open_video
from tats.pictures.files import add_video
from tats.predict import Event, Prediction, Recognizer
from tats.runtime.durable import Location, write_durably
from tats.runtime.progress import note
from tats.stad.answers import Detections
from tats.stad.detection import detect
from tats.train import Evaluation, evaluate, train

BACKBONE = "dinov2-small"
CLIPS_PER_CLASS = 5
EPISODES = 40
_CODEC_ERROR = 6
_SHOWN_ACTIONS, _EXAMPLES_EACH = ("bow", "squat", "star", "walk", "wave"), 3
SCRIPT = ((None, 2), ("wave", 4), (None, 2), ("star", 3), ("bow", 2), (None, 2))


@dataclass(frozen=True)
class Demo:
    videos: str
    new_video: str
    """One more clip, which is in no class folder."""
    store: str
    run: str
    scores: dict[str, Evaluation]
    detections: Detections
    model: str
    """The recogniser that gave the prediction, the events and the detections."""
    prediction: Prediction
    recording: str
    events: list[Event]


def run_demo(folder: Location = "demo-output", *, device: str = "auto", progress: bool = False) -> Demo:
    """Replaces no file, and resumes in a folder that holds a demo."""
    _require_own(Path(folder))
    videos, store, run = (Path(folder) / name for name in ("videos", "store", "run"))
    note(f"Drawing {CLIPS_PER_CLASS} clips of each of {len(ACTIONS)} actions into {videos}.", show=progress)
    generate_videos(videos, CLIPS_PER_CLASS)
    extract(videos, store, backbone=BACKBONE, device=device, progress=progress)
    train(store, run, episodes=EPISODES, device=device, progress=progress)
    trained = evaluate(store, run, device=device)
    scores = {"no training": evaluate(store, split="test", device=device), "trained": trained}
    new, recording, two = (Path(folder) / f"{name}.mp4" for name in ("new", "recording", "two-actions"))
    add_video(new, draw_clip("wave", np.random.default_rng(1)), FPS)
    add_video(recording, draw_recording(SCRIPT, np.random.default_rng(3)), FPS)
    add_video(two, draw_clip("walk", np.random.default_rng(3), then="star"), FPS)
    recognizer = _recognizer(model := Path(folder) / "demo.tats", device, progress)
    drawn = None if (Path(folder) / "detected.mp4").exists() else Path(folder) / "detected.mp4"
    found = detect(two, model=recognizer, actor="moving", render=drawn, device=device, progress=progress)
    answers = recognizer.predict(new)[0], str(recording), recognizer.events(recording)
    return Demo(str(videos), str(new), str(store), str(run), scores, found, str(model), *answers)


def _require_own(folder: Path) -> None:
    """A demo is known by the first clip that it draws."""
    if not folder.is_file() and not any(not path.is_dir() and path.name[0] != "." for path in folder.rglob("*")):
        return
    action = next(iter(ACTIONS))
    with suppress(VideoError):
        drawn = next(numbered_clip(action, 0))
        for frame in open_video(str(folder / "videos" / action / "0.mp4")).frames():
            if np.abs(frame.rgb((drawn.shape[1], drawn.shape[0])) - drawn.astype(int)).mean() < _CODEC_ERROR:
                return
            break
    raise TatsError(f"{folder} is not empty and holds no demo. Name a new folder, as in `tats demo demo-output-2`.")


def _recognizer(file: Path, device: str, progress: bool) -> Recognizer:
    if not (examples := file.with_name("examples.csv")).exists():
        rows = (f"videos/{action}/{n}.mp4,{action}\n" for action in _SHOWN_ACTIONS for n in range(_EXAMPLES_EACH))
        write_durably(examples, "".join(["path,label\n", *rows]).encode())
    recognizer = Recognizer.fit(examples, backbone=BACKBONE, device=device, progress=progress)
    if not file.exists():
        recognizer.save(file)
    return recognizer

"""Generated clips of a jointed figure. Only motion tells the classes apart: all else about a clip is random."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from tats.pictures.files import add_video

WIDTH, HEIGHT, FPS = 256, 192, 20
Pair = tuple[float, float]
_WIDTHS = (0.13, 0.15, *[0.08] * 4, *[0.06] * 4)
"""Of each bone, in body heights."""


@dataclass(frozen=True)
class Pose:
    """Angles in radians from straight down, towards the way the figure faces; lengths in body heights."""

    arms: Pair = (0.15, -0.15)
    elbows: Pair = (0.0, 0.0)
    legs: Pair = (0.1, -0.1)
    knees: Pair = (0.0, 0.0)
    lean: float = 0.0
    turn: float = 0.0
    lift: float = 0.0
    speed: float = 0.0
    """Body heights per cycle."""


def poses(phase: float) -> dict[str, Pose]:
    """Every action at one moment of its cycle."""
    swing, rise = np.sin(phase), (1 - np.cos(phase)) / 2
    left, right = max(swing, 0), max(-swing, 0)
    return {
        "bow": Pose(lean=1.4 * rise),
        "cartwheel": Pose(arms=(2.5, -2.5), legs=(0.6, -0.6), turn=phase / 2, speed=0.5),
        "clap": Pose(arms=(0.9, -0.9), elbows=(-2.4 * abs(swing), 2.4 * abs(swing))),
        "flap": Pose(arms=(0.3 + 1.6 * rise, -0.3 - 1.6 * rise)),
        "hop": Pose(legs=(0.3, 0.3), knees=(-0.6, -0.6), lift=0.2 * abs(swing), speed=0.55),
        "jump": Pose(lift=0.35 * rise),
        "kick": Pose(legs=(1.6 * rise, -0.1), lean=-0.3 * rise),
        "march": Pose(
            arms=(0.6 * swing, -0.6 * swing),
            legs=(1.3 * right, 1.3 * left),
            knees=(-1.3 * right, -1.3 * left),
        ),
        "punch": Pose(arms=(0.4 + 1.2 * left, 0.4 + 1.2 * right), elbows=(2 - 2 * left, 2 - 2 * right)),
        "shuffle": Pose(legs=(0.1 + 0.45 * rise, -0.1 - 0.45 * rise), lift=0.05 * rise, speed=0.4),
        "squat": Pose(arms=(1.4 * rise,) * 2, legs=(1.4 * rise,) * 2, knees=(-2.2 * rise,) * 2, lean=0.4 * rise),
        "star": Pose(
            arms=(0.2 + 2.6 * rise, -0.2 - 2.6 * rise), legs=(0.6 * rise, -0.6 * rise), lift=0.06 * abs(swing)
        ),
        "walk": Pose(arms=(-0.6 * swing, 0.6 * swing), legs=(0.5 * swing, -0.5 * swing), speed=0.6),
        "wave": Pose(arms=(2.2 + 0.4 * swing, -0.15), elbows=(0.6 + 0.7 * swing, 0.0)),
    }


ACTIONS = tuple(poses(0))


def _bones(pose: Pose) -> np.ndarray:
    """[10, 2, 2]: both ends of the torso, head and limbs, with the ground at y = 0 and y pointing down."""

    def reach(angle: float, length: float) -> np.ndarray:
        return length * np.array([np.sin(angle - pose.turn), np.cos(angle - pose.turn)])

    hip = np.zeros(2)
    neck = reach(np.pi - pose.lean, 0.34)
    head = neck + reach(np.pi - pose.lean, 0.1)
    bones = [(hip, neck), (head, head)]
    for root, uppers, lowers, length in (
        (hip, pose.legs, pose.knees, 0.24),
        (neck, pose.arms, pose.elbows, 0.18),
    ):
        for upper, lower in zip(uppers, lowers, strict=True):
            joint = root + reach(upper, length)
            bones += [(root, joint), (joint, joint + reach(upper + lower, length))]
    ends = np.array(bones)
    return np.asarray(ends - (0, ends[..., 1].max() + pose.lift))


def draw_scenery(rng: np.random.Generator) -> np.ndarray:
    layers = (
        cv2.resize(rng.normal(size=(cells, cells, 3)), (2 * WIDTH, 2 * HEIGHT), interpolation=cv2.INTER_CUBIC) * depth
        for cells, depth in ((6, 22), (24, 12), (96, 8))
    )
    return np.asarray((sum(layers) + rng.uniform(130, 190, 3)).clip(0, 255), np.uint8)


@dataclass(frozen=True)
class Figure:
    body_pixels: float
    facing: int
    stand: np.ndarray
    colours: list[np.ndarray]
    girth: float = 1.0

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Figure":
        body_pixels, facing = rng.uniform(0.4, 0.6) * HEIGHT, rng.choice([-1, 1])
        stand = np.array([rng.uniform(0.4, 0.6) * WIDTH, rng.uniform(0.85, 0.95) * HEIGHT])
        shirt, trousers = rng.uniform(0, 130, 3), rng.uniform(0, 90, 3)
        skin = rng.uniform(0.3, 1) * np.array([240, 190, 150])
        return cls(body_pixels, facing, stand, [shirt, skin, *[trousers] * 4, *[shirt, skin] * 2])

    def draw(self, frame: np.ndarray, pose: Pose, travel: float, shift: np.ndarray) -> None:
        """`travel` is in body heights, and the camera's `shift` in pixels."""
        ends = (_bones(pose) + np.array([travel, 0])) * (self.facing, 1) * self.body_pixels + self.stand - shift
        for (first, second), colour, width in zip(ends, self.colours, _WIDTHS, strict=True):
            a, b = (16 * first).astype(int).tolist(), (16 * second).astype(int).tolist()
            cv2.line(frame, a, b, colour.tolist(), round(width * self.girth * self.body_pixels), cv2.LINE_AA, shift=4)


def draw_clip(
    action: str, rng: np.random.Generator, then: str | None = None, room: int | None = None
) -> Iterator[np.ndarray]:
    """uint8 RGB frames. With `then`, the figure goes on to that action for as long again.

    Clips with the same `room` share their scenery and a still camera.
    """
    scenery = draw_scenery(rng if room is None else np.random.default_rng(room))
    frame_count, cycles, start = int(rng.integers(32, 48)), rng.uniform(1.6, 2.6), rng.uniform(0, 2 * np.pi)
    figure, pan = Figure.random(rng), rng.normal(size=2) * (12, 3) * (room is None)
    moments = np.linspace(-0.5, 1.5, 2 * frame_count - 1) if then else np.linspace(-0.5, 0.5, frame_count)
    for moment in moments:
        now = poses(start + 2 * np.pi * cycles * moment)
        pose = now[then if then and moment > 0.5 else action]
        travel = cycles * (now[action].speed * min(moment, 0.5) + pose.speed * max(moment - 0.5, 0))
        shift = pan * moment
        frame = cv2.getRectSubPix(scenery, (WIDTH, HEIGHT), (WIDTH + shift[0], HEIGHT + shift[1]))
        figure.draw(frame, pose, travel, shift)
        yield frame


def draw_recording(script: Sequence[tuple[str | None, float]], rng: np.random.Generator) -> Iterator[np.ndarray]:
    """One figure before a still camera does each action for so many seconds. None is standing."""
    scenery, figure = draw_scenery(rng), Figure.random(rng)
    for action, seconds in script:
        for phase in np.linspace(0, 2 * np.pi * round(seconds), round(seconds * FPS), endpoint=False):
            frame = scenery[:HEIGHT, :WIDTH].copy()
            figure.draw(frame, poses(phase)[action] if action else Pose(), 0, np.zeros(2))
            yield frame


def generate_videos(folder: Path, clips_per_class: int, seed: int = 0) -> None:
    """Writes folder/ACTION/N.mp4, keeping those that are already there."""
    for action in ACTIONS:
        for number in range(clips_per_class):
            add_video(folder / action / f"{number}.mp4", numbered_clip(action, number, seed), FPS)


def numbered_clip(action: str, number: int, seed: int = 0) -> Iterator[np.ndarray]:
    return draw_clip(action, np.random.default_rng((seed, list(ACTIONS).index(action), number)))

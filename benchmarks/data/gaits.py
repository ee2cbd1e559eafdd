"""Generated figures before a still camera. Gaits differ only in motion: posture, build and clothes are random."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path

import numpy as np

from tats.demo import figures
from tats.demo.figures import HEIGHT, WIDTH, Figure, Pose, draw_scenery
from tats.pictures.files import add_video
from tats.sources import ClipSource, Source

FPS = 20


@dataclass(frozen=True)
class Gait:
    """Swings are in radians, and lengths in body heights."""

    stride: float
    legs_together: bool
    arm_swing: float
    bounce: float
    speed: float
    """In each cycle."""
    hertz: float

    @classmethod
    def numbered(cls, number: int) -> "Gait":
        rng = np.random.default_rng(number)
        choices = (0.15, 0.5), (False, True), (0.15, 0.7), (0.01, 0.07, 0.16), (0, 0.45, 0.45, 0.7), (1.1, 1.7)
        return cls(*(rng.choice(values) for values in choices))


def draw_clip(gait: Gait, rng: np.random.Generator, room: int) -> Iterator[np.ndarray]:
    """uint8 RGB frames from a still camera."""
    scenery = draw_scenery(np.random.default_rng(room))[:HEIGHT, :WIDTH]
    figure = Figure.random(rng)
    figure = replace(figure, girth=rng.uniform(0.8, 2), colours=[*rng.uniform(0, 160, (len(figure.colours), 3))])
    posture, vigour, start = rng.normal(0, 0.4, 7), rng.uniform(0.85, 1.15, 5), rng.uniform(0, 1)
    frame_count = rng.integers(28, 50)
    for cycles in (np.arange(frame_count) - frame_count / 2) / FPS * gait.hertz * vigour[0]:
        swing = np.sin(2 * np.pi * (start + cycles))
        leg, arm = gait.stride * vigour[1] * swing, gait.arm_swing * vigour[2] * swing
        other = leg if gait.legs_together else -leg
        pose = Pose(
            lean=0.4 * posture[0],
            arms=(posture[1] - arm, posture[2] + arm),
            elbows=(3 * abs(posture[3]), 3 * abs(posture[4])),
            legs=(leg + 0.3 * posture[5], other - 0.3 * posture[5]),
            knees=(min(leg, 0) - abs(posture[6]), min(other, 0) - abs(posture[6])),
            lift=gait.bounce * vigour[3] * (1 + swing) / 2,
        )
        figure.draw(frame := scenery.copy(), pose, gait.speed * vigour[4] * cycles, np.zeros(2))
        yield frame


def generated_gaits(folder: Path, classes: int, clips_per_class: int, *, one_room: bool) -> Source:
    """Writes the clips that `folder` lacks."""
    gaits = [*dict.fromkeys(map(Gait.numbered, range(2 * classes)))][:classes]
    clips: list[ClipSource] = []
    for (number, gait), clip in product(enumerate(gaits), range(clips_per_class)):
        file = folder.absolute() / f"gait {number}" / f"{clip}.mp4"
        add_video(file, draw_clip(gait, np.random.default_rng((number, clip)), 0 if one_room else len(clips)), FPS)
        clips.append(ClipSource(f"gait {number}/{file.name}", str(file), f"gait {number}"))
    return Source("Generated gaits", tuple(clips))


def generated_figures(folder: Path, rooms: int, clips_per_room: int) -> Source:
    """The demo's actions, which poses tell apart, in a few rooms."""
    clips = []
    for (number, action), room, clip in product(enumerate(figures.ACTIONS), range(rooms), range(clips_per_room)):
        file = folder.absolute() / f"room {room}" / action / f"{clip}.mp4"
        add_video(file, figures.draw_clip(action, np.random.default_rng((number, room, clip)), room=room), FPS)
        clips.append(ClipSource(f"room {room}/{action}/{file.name}", str(file), action))
    return Source("Generated figures", tuple(clips))

"""A generated stand-in for SSv2: a hand does two things to an object, one after the other, before a shaking camera.

Ten acts make 100 classes. As in SSv2, many differ only in order, in direction, or in whether the object really moved.
Objects, hands and backgrounds are drawn anew for each clip, so nothing but what happens tells the class.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import cv2
import numpy as np

from tats.pictures.files import add_video
from tats.sources import ClipSource, Source

WIDTH, HEIGHT, FPS = 224, 160, 12
SPLIT_SIZES = {"train": 64, "val": 12, "test": 24}
Moves = list[tuple[float, float]]


@dataclass(frozen=True)
class Act:
    """Five evenly timed positions of each thing, from where the object lies, in its own sizes. y is upwards."""

    hand: Moves
    thing: Moves
    cloth: bool = False
    """Whether the hand holds one."""
    turns: float = 0


_STILL: Moves = [(0, 0)] * 5
_PUSHING: Moves = [(-2, 1), (-0.9, 0), (-0.2, 0), (0.5, 0), (-0.3, 1)]
_PUSHED: Moves = [(0, 0), (0, 0), (0.7, 0), (1.4, 0), (1.4, 0)]
_SHAKEN: Moves = [(0, 0), (0.5, 0), (-0.5, 0), (0.5, 0), (0, 0)]
ACTS = {
    "push right": Act(_PUSHING, _PUSHED),
    "push left": Act([(-x, y) for x, y in _PUSHING], [(-x, y) for x, y in _PUSHED]),
    "nearly push": Act([(-2.6, 1), (-2.2, 0), (-1.7, 0), (-1.1, 0), (-1.8, 1)], _STILL),
    "lift": Act([(0, 2), (0, 0.7), (0, 2), (0, 0.7), (0, 2)], [(0, 0), (0, 0), (0, 1.3), (0, 0), (0, 0)]),
    "nearly lift": Act([(0, 2), (0, 0.7), (0, 2), (0, 0.7), (0, 2)], _STILL),
    "drop": Act([(0, 2), (0, 0.7), (0, 2.2), (0, 2.3), (0, 2.3)], [(0, 0), (0, 0), (0, 1.5), (0, 1.6), (0, 0)]),
    "cover": Act([(0, 2.6), (0, 1.4), (0, 0.6), (0, 0.6), (0, 2.6)], _STILL, cloth=True),
    "nearly cover": Act([(1.3, 2.6), (1.3, 1.4), (1.3, 0.6), (1.3, 0.6), (1.3, 2.6)], _STILL, cloth=True),
    "turn": Act([(0, 2), (0, 0.7), (0.3, 0.6), (0.5, 0.5), (0, 2)], _STILL, turns=0.3),
    "shake": Act([(0, 0.8), (0.5, 0.7), (-0.5, 0.7), (0.5, 0.7), (0, 0.8)], _SHAKEN),
}


def _texture(rng: np.random.Generator, width: int, height: int, contrast: float) -> np.ndarray:
    picture = np.full((height, width, 3), rng.uniform(50, 205, 3), np.float32)
    for cell in rng.integers(3, 40, 3):
        noise = rng.normal(size=(height // cell + 2, width // cell + 2, 1)) * rng.uniform(0.3, 1, 3)
        picture += contrast * cv2.resize(noise.astype(np.float32), (width, height), interpolation=cv2.INTER_CUBIC)
    return picture.clip(0, 255).astype(np.uint8)


@dataclass(frozen=True)
class _Sprite:
    """A textured polygon, whose texture moves with it."""

    pixels: np.ndarray

    @classmethod
    def of(cls, rng: np.random.Generator, corners: np.ndarray, colour: np.ndarray | None = None) -> "_Sprite":
        """`corners` are in pixels from its centre."""
        side = 2 * int(np.abs(corners).max()) + 4
        texture, mask = _texture(rng, side, side, 28), np.zeros((side, side), np.uint8)
        texture = texture if colour is None else (0.7 * colour + 0.3 * texture).astype(np.uint8)
        cv2.fillPoly(mask, [(corners + side / 2).astype(np.int32)], 255)
        return cls(np.dstack([texture, mask]))

    def draw(self, frame: np.ndarray, xy: np.ndarray, degrees: float = 0) -> None:
        centre = len(self.pixels) / 2
        matrix = cv2.getRotationMatrix2D((centre, centre), degrees, 1)
        matrix[:, 2] += xy - centre
        placed = cv2.warpAffine(self.pixels, matrix, (WIDTH, HEIGHT))
        np.copyto(frame, placed[..., :3], where=placed[..., 3:] > 127)


def _blob(rng: np.random.Generator, radius: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, rng.integers(4, 10), endpoint=False) + rng.uniform(0, 2 * np.pi)
    return np.column_stack([np.cos(angles), np.sin(angles)]) * radius * rng.uniform(0.8, 1.25, (len(angles), 1))


def draw_clip(acts: tuple[Act, Act], rng: np.random.Generator, room: int | None = None) -> Iterator[np.ndarray]:
    """uint8 RGB frames. Clips with the same `room` share their background and a still camera."""
    size, scenery = rng.uniform(20, 32), rng if room is None else np.random.default_rng(room)
    background = _texture(scenery, 2 * WIDTH, 2 * HEIGHT, 20)
    for _ in range(14):
        clutter = _blob(scenery, scenery.uniform(8, 22)) + scenery.uniform(0, 2, 2) * (WIDTH, HEIGHT)
        cv2.fillPoly(background, [clutter.astype(np.int32)], scenery.uniform(0, 255, 3).tolist())
    arm = np.array([(-0.4, 0.35), (0.4, 0.35), (0.45, -0.3), (0.25, -0.6), (0.3, -4), (-0.3, -4), (-0.25, -0.6)])
    hand = _Sprite.of(rng, arm * size, rng.uniform(0.35, 1) * np.array([240, 190, 150]))
    thing, cloth = _Sprite.of(rng, _blob(rng, 0.6 * size)), _Sprite.of(rng, _blob(rng, 0.95 * size))

    # The object's whole course is centred, so that where it starts says little.
    offsets = np.repeat([(0, 0), acts[0].thing[-1]], 5, axis=0)
    things, hands = (
        np.array([*getattr(acts[0], name), *getattr(acts[1], name)]) + offsets for name in ("thing", "hand")
    )
    place = np.array([WIDTH / 2, 0.68 * HEIGHT]) + rng.uniform(-1, 1, 2) * (28, 12) - (things[:, 0].mean() * size, 0)
    things, hands = (place + one * (1, -1) * size * rng.uniform(0.97, 1.03) for one in (things, hands))
    turns = np.cumsum([step * act.turns for act in acts for step in (0, 0, 0.5, 0.5, 0)]) * rng.choice([-360, 360])
    keys = np.cumsum(rng.uniform(0.7, 1.3, 10))
    moments = np.linspace(keys[0] - rng.uniform(0, 1), keys[-1] + rng.uniform(0, 1), rng.integers(30, 44))
    shakes = rng.normal(size=(len(moments), 2)).cumsum(axis=0) * (rng.uniform(0.5, 2) if room is None else 0)
    lean = rng.uniform(-35, 35)
    for moment, shake in zip(moments, shakes - shakes.mean(axis=0), strict=True):
        frame = cv2.getRectSubPix(background, (WIDTH, HEIGHT), (WIDTH + shake[0], HEIGHT + shake[1]))
        thing_xy, hand_xy = (
            np.array([np.interp(moment, keys, axis) for axis in one.T]) - shake for one in (things, hands)
        )
        thing.draw(frame, thing_xy, float(np.interp(moment, keys, turns)))
        if acts[int(moment > keys[4:6].mean())].cloth:
            cloth.draw(frame, hand_xy + np.array([0, 0.6 * size]))
        hand.draw(frame, hand_xy, lean)
        yield frame


def generated_objects(folder: Path, clips_per_class: int) -> Source:
    """Writes the clips that `folder` lacks."""
    pairs = list(product(ACTS, repeat=2))
    splits = np.random.default_rng(0).permutation(np.repeat(list(SPLIT_SIZES), list(SPLIT_SIZES.values()))).tolist()
    clips = []
    for (number, (first, second)), clip in product(enumerate(pairs), range(clips_per_class)):
        label = f"{first}, then {second}"
        file = folder.absolute() / label / f"{clip}.mp4"
        add_video(file, draw_clip((ACTS[first], ACTS[second]), np.random.default_rng((number, clip))), FPS)
        clips.append(ClipSource(f"{label}/{file.name}", str(file), label, splits[number]))
    return Source("Generated objects", tuple(clips))


def generated_rooms(folder: Path, rooms: int, clips_per_room: int) -> Source:
    """Each act, done twice, in each of a few rooms. A clip's id starts with its room."""
    clips = []
    for (number, label), room, clip in product(enumerate(ACTS), range(rooms), range(clips_per_room)):
        file = folder.absolute() / f"room {room}" / label / f"{clip}.mp4"
        add_video(file, draw_clip((ACTS[label],) * 2, np.random.default_rng((number, room, clip)), room), FPS)
        clips.append(ClipSource(f"room {room}/{label}/{file.name}", str(file), label))
    return Source("Generated rooms", tuple(clips))

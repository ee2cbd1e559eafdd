"""JHMDB and UCF101-24, in the layouts that they are passed around in."""

from dataclasses import replace
from pathlib import Path

from tats.errors import TatsError, some
from tats.sources.clips import Source
from tats.sources.folder import read_folder

DETECTION_SETS = {
    "jhmdb": """brush_hair catch clap climb_stairs golf jump kick_ball pick pour pullup push run shoot_ball shoot_bow
        shoot_gun sit stand swing_baseball throw walk wave""",
    "ucf101_24": """Basketball BasketballDunk Biking CliffDiving CricketBowling Diving Fencing FloorGymnastics GolfSwing
        HorseRiding IceDancing LongJump PoleVault RopeClimbing SalsaSpin SkateBoarding Skiing Skijet SoccerJuggling
        Surfing TennisSwing TrampolineJumping VolleyballSpiking WalkingWithDog""",
}
_FPS = {"jhmdb": 30, "ucf101_24": 25}
# Frames come before videos: they are what was annotated. Folders of optical flow lie beside them, and are no clips.
_FOLDERS = (".", "Frames", "rgb-images", "Rename_Images", "ReCompress_Videos", "UCF-101", "videos", "data")


def read_detection_set(name: str, root: Path) -> Source:
    """Ids are class/clip whichever folder holds the classes, as in the annotations."""
    classes = DETECTION_SETS[name].split()
    top = next((root / inner for inner in _FOLDERS if any((root / inner / label).is_dir() for label in classes)), None)
    if top is None:
        raise TatsError(
            f"{root} has none of {name}'s class folders ({some(classes, 3)}), in itself or in "
            f"{', '.join(_FOLDERS[1:])}. Check --root (DATA_ROOT)."
        )
    folder = read_folder(top)
    clips = tuple(replace(clip, fps=_FPS[name]) for clip in folder.clips if clip.label in classes)
    notes = [f"{name}: found {len(clips)} videos; {len(folder.clips) - len(clips)} of other classes are left out."]
    if absent := sorted(set(classes) - {clip.label for clip in clips}):
        notes.append(f"  No videos of {some(absent, 30)}")
    return Source(name, clips, notes=tuple(notes))

"""Ways to play a cached clip that need no new features."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Playing:
    backwards: bool = False
    mirrored: bool = False
    """Only the motion is: the tokens are of the frames as filmed."""
    speed: float = 1.0


AS_FILMED, BACKWARDS, MIRRORED, FASTER = Playing(), Playing(backwards=True), Playing(mirrored=True), Playing(speed=2.0)

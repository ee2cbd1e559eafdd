"""What a run is trained with."""

from dataclasses import dataclass

from tats.errors import require_choice, require_range

RECIPES = ("default", "paper")
SELECTIONS = ("motion", "random", "length", "hod")
SEED_FRAMES = ("all", "first")
USUAL_WAY = 5


@dataclass(frozen=True, kw_only=True)
class PointSettings:
    """Which of a clip's cached tracks become tokens."""

    points: int
    """0 is the no-points baseline: the patch grid, standing still."""
    selection: str
    seed_frames: str = "all"

    def __post_init__(self) -> None:
        require_range("--points", self.points, 0, 2048)
        require_choice("--selection", self.selection, SELECTIONS)
        require_choice("--seed-frames", self.seed_frames, SEED_FRAMES)

    def changed(
        self, points: int | None = None, selection: str | None = None, seed_frames: str | None = None
    ) -> "PointSettings":
        return PointSettings(
            points=self.points if points is None else points,
            selection=selection or self.selection,
            seed_frames=seed_frames or self.seed_frames,
        )


@dataclass(frozen=True, kw_only=True)
class Recipe:
    name: str
    points: PointSettings
    episodes: int
    queries: int
    """Per class and episode, where the smallest class allows."""
    learning_rate: float
    weight_decay: float
    reverse: bool = False
    """Play half of the training clips backwards. That turns sitting down into standing up."""


DEFAULT = Recipe(
    name="default",
    points=PointSettings(points=192, selection="motion"),
    episodes=300,
    queries=3,
    learning_rate=1e-3,
    weight_decay=0.05,
)
PAPER = Recipe(
    name="paper",
    points=PointSettings(points=256, selection="random"),
    episodes=5000,
    queries=6,
    learning_rate=1e-4,
    weight_decay=0.5,
)


def find_recipe(name: str) -> Recipe:
    require_choice("--recipe", name, RECIPES)
    return PAPER if name == "paper" else DEFAULT


@dataclass(frozen=True, kw_only=True)
class EpisodeShape:
    way: int
    shot: int
    queries: int = 1

    def __post_init__(self) -> None:
        require_range("--way", self.way, 2, 1000)
        require_range("--shot", self.shot, 1, 100)

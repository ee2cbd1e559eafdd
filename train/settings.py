"""What a run is trained with."""

from dataclasses import dataclass

from tats.errors import require_choice, require_range
from tats.models.points.selection import USUAL_POINTS, PointSettings

RECIPES = ("default", "paper")
USUAL_WAY = 5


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
    """Whether a clip keeps its class when played backwards. Otherwise that makes another class."""


DEFAULT = Recipe(
    name="default",
    points=USUAL_POINTS,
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

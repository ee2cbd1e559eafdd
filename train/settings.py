"""What a run is trained with."""

from dataclasses import dataclass, replace

from tats.errors import TatsError, require_choice, require_range
from tats.models.own import code_sha256, is_own, own_class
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


@dataclass(frozen=True, kw_only=True)
class OwnRecipe(Recipe):
    """The paper's, around a user's model. Its name is module:Class."""

    code_sha256: str
    """Of the file that defines the class, so that an edited model is not taken for the one that was trained."""


def find_recipe(name: str) -> Recipe:
    """For a name that the user has just given: module:Class is imported."""
    if not is_own(name):
        require_choice("--recipe", name, (*RECIPES, "module:Class"))
        return PAPER if name == "paper" else DEFAULT
    found = own_class(name)
    chosen = {key: getattr(found, key, getattr(PAPER, key)) for key in ("learning_rate", "weight_decay")}
    for key, value in chosen.items():
        if not isinstance(value, int | float) or not 0 <= value <= 100:
            raise TatsError(f"{key} of {name} is {value!r}; give a number from 0 to 100.")
    return replace(OwnRecipe(**vars(PAPER), code_sha256=code_sha256(found)), name=name, **chosen)


@dataclass(frozen=True, kw_only=True)
class EpisodeShape:
    way: int
    shot: int
    queries: int = 1

    def __post_init__(self) -> None:
        require_range("--way", self.way, 2, 1000)
        require_range("--shot", self.shot, 1, 100)

"""What a detector is trained with."""

from dataclasses import dataclass

from tats.errors import TatsError, require_choice, require_range
from tats.stad.detr.stage import EARLY_SHIFTS, SHIFT_FRACTIONS
from tats.train.settings import RECIPES

LATE_SHIFTS = ("none", "unmatched", "matched", "decoder", "decoder+matched")
_PAPER_STEPS, _DEFAULT_STEPS = 12_000, 800


@dataclass(frozen=True, kw_only=True)
class DetectorRecipe:
    name: str
    steps: int
    shift: str = "matched"
    """Of the output queries (unmatched, matched), inside the decoder, or both."""
    shift_fraction: str = "1/8"
    train_decoder: bool = False

    @property
    def replays_decoder(self) -> bool:
        return self.train_decoder or self.shift.startswith("decoder")


def choose_recipe(
    name: str, windows: int, steps: int | None, shift: str | None, shift_fraction: str | None, train_decoder: bool
) -> DetectorRecipe:
    require_choice("--recipe", name, RECIPES)
    if name != "paper" and (shift or shift_fraction or train_decoder):
        raise TatsError("--shift, --shift-fraction and --train-decoder are the paper's study. Add --recipe paper.")
    if shift in EARLY_SHIFTS[1:]:
        raise TatsError(
            f"The {shift} shift changes what is cached. Run `tats stad extract --shift {shift}`, then train with "
            f"--shift none --features shift={shift}."
        )
    usual = max(_PAPER_STEPS, 16 * windows) if name == "paper" else max(_DEFAULT_STEPS, windows // 2)
    recipe = DetectorRecipe(
        name=name,
        steps=usual if steps is None else steps,
        shift=shift or "matched",
        shift_fraction=shift_fraction or "1/8",
        train_decoder=train_decoder,
    )
    require_range("--steps", recipe.steps, 1, 10**8)
    require_choice("--shift", recipe.shift, LATE_SHIFTS)
    require_choice("--shift-fraction", recipe.shift_fraction, SHIFT_FRACTIONS)
    return recipe

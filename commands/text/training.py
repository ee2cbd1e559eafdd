"""Training a few-shot model."""

from __future__ import annotations

from typing import TYPE_CHECKING

from tats.commands.text.lines import command

if TYPE_CHECKING:
    from tats.train import Training


def training(result: Training) -> str:
    done = "Already trained" if result.resumed_from == result.episodes else "Trained"
    kept = "the last checkpoint"
    if result.val_accuracy is not None:
        kept = f"the best checkpoint on validation classes ({result.val_accuracy:.1f}%)"
    split = [] if result.classes["test"] else ["--split", "all"]
    own = ["--recipe", result.recipe] * (":" in result.recipe)
    return (
        f"{done}: the {result.recipe} recipe, {result.parameters:,} parameters, {result.episodes} episodes "
        f"({result.seconds:.0f} s). {result.run} holds {kept}.\n"
        f"Next: {command('eval', '--store', result.store, '--run', result.run, *own, *split)}"
    )

"""`tats train` and `tats eval`."""

from typing import Any

import click

from tats.commands.options import (
    episode_options,
    json_option,
    point_options,
    report_options,
    show,
    tensorboard_option,
    trained_run_option,
)
from tats.commands.text import scores
from tats.commands.text import training as text


@click.command()
@click.option("--run", metavar="DIR", show_default="runs/ and the store's name", help="Where the run is kept.")
@episode_options
@click.option("--recipe", default="default", help="default, paper for the published model, or your module:Class.")
@click.option("--episodes", type=int, show_default="the recipe's", help="In all; the schedule scales to it.")
@point_options
@click.option("--reverse", is_flag=True, help="Also train on reversed clips; only if that keeps their class.")
@click.option("--split-seed", default=0, help="Divides the classes when nothing else does.")
@tensorboard_option
@json_option
def train(as_json: bool, **options: Any) -> None:
    """Train a few-shot model from a store. Running it again resumes.

    \b
    Example:
      tats train --store stores/mine --run runs/mine --episodes 300
    """
    from tats.train import train

    result = train(**options, progress=True)
    if result.leads:
        show(result, as_json, text.training)


@click.command("eval")
@trained_run_option
@episode_options
@click.option("--split", show_default="test, or all where there are no splits", help="test, val or all.")
@click.option("--episodes", default=10_000, help="How many to score.")
@click.option(
    "--recipe", multiple=True, metavar="MODULE:CLASS", help="A run's own model; this runs its code. Repeatable."
)
@click.option("--split-seed", default=0, help="Divides the classes for --split when nothing else does.")
@click.option("--names", is_flag=True, help="Also read class names as text; needs xclip-base or siglip2-base.")
@point_options
@report_options
@click.option("--root", metavar="DIR", help="Where the videos are now, if they have moved; for the report's pictures.")
@json_option
def evaluate(
    as_json: bool, report: str | None, baseline: str | None, root: str | None, overwrite: bool, **options: Any
) -> None:
    """Measure few-shot accuracy.

    \b
    Example:
      tats eval --store stores/mine --run runs/mine --shot 5
      tats eval --store stores/mine --run runs/mine --baseline runs/other
    """
    if report or root:
        from tats.viewer import report_evaluation

        result = report_evaluation(report, baseline=baseline, root=root, overwrite=overwrite, **options, progress=True)
    else:
        from tats.train import evaluate

        result = evaluate(baseline=baseline, **options, progress=True)
    show(result, as_json, scores.evaluation)


COMMANDS = (
    train,
    evaluate,
)

"""`tats sweep`."""

from typing import Any

import click

from tats.commands.options import (
    by_group_option,
    device_option,
    json_option,
    lists_option,
    parse_axes,
    root_option,
    show,
    tracker_dir_option,
)
from tats.commands.text import study as text


@click.command()
@click.argument("source")
@click.option("--store", required=True, metavar="DIR", help="The cache to create or add to.")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=A,B",
    callback=parse_axes,
    help="backbone, tracker, frames, grid, recipe, points, selection, seed-frames, seed, way or shot. Repeatable.",
)
@click.option("--runs", default="runs/sweep", metavar="DIR", help="Where the runs are kept.")
@root_option
@lists_option
@click.option("--backbone", multiple=True, default=["dinov2-base"], help="As for extract.")
@tracker_dir_option
@click.option("--recipe", default="default", help="default, paper, or none for the training-free model.")
@click.option("--splits", metavar="CSV", help="As for train.")
@click.option("--split", help="As for eval.")
@click.option("--train-episodes", type=int, show_default="the recipe's", help="For each run.")
@click.option("--episodes", default=10_000, help="Scored for each row.")
@by_group_option
@device_option
@json_option
def sweep(as_json: bool, **options: Any) -> None:
    """Measure every combination of some settings, extracting and training only what is missing.

    \b
    Example:
      tats sweep my_videos --store stores/mine --vary points=0,32,256 --vary shot=1,5
    """
    from tats.study import sweep

    show(sweep(**options, progress=True), as_json, text.sweep)


COMMANDS = (sweep,)

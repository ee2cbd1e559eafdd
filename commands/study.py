"""`tats sweep` and `tats reproduce`."""

from typing import Any

import click

from tats.commands.options import (
    by_group_option,
    combined,
    device_option,
    features_option,
    json_option,
    lists_option,
    overwrite_option,
    parse_axes,
    root_option,
    show,
    tracker_dir_option,
)
from tats.commands.text import study as text

study_options = combined(
    root_option,
    lists_option,
    tracker_dir_option,
    click.option("--train-episodes", type=int, show_default="the recipe's", help="For each run."),
    click.option("--episodes", default=10_000, help="Scored for each figure."),
    click.option("--output", multiple=True, metavar="FILE", help="Write the table as .csv, .md or .tex. Repeatable."),
    overwrite_option,
    device_option,
    json_option,
)


@click.command()
@click.argument("source", required=False)
@click.option("--store", required=True, metavar="DIR", help="The cache to create or add to.")
@click.option(
    "--vary",
    multiple=True,
    required=True,
    metavar="KEY=A,B",
    callback=parse_axes,
    help="backbone (A+B for two together), tracker, frames, grid, recipe, points, selection, seed-frames, seed, "
    "split-seed, way or shot. Repeatable.",
)
@click.option("--runs", default="runs/sweep", metavar="DIR", help="Where the runs are kept.")
@click.option("--backbone", multiple=True, show_default="dinov2-base, or the store's", help="As for extract.")
@click.option("--tracker", show_default="flow, or the store's", help="As for extract.")
@features_option
@click.option("--recipe", default="default", help="default, paper, module:Class, or none for the training-free model.")
@click.option("--splits", metavar="CSV", help="As for train.")
@click.option("--split", help="As for eval.")
@by_group_option
@study_options
def sweep(as_json: bool, **options: Any) -> None:
    """Measure every combination of some settings, extracting and training only what is missing.

    With no SOURCE it uses what the store holds. Seeds and split seeds give a mean and a deviation.

    \b
    Example:
      tats sweep my_videos --store stores/mine --vary points=0,32,256 --vary shot=1,5
      tats sweep --store stores/mine --vary recipe=default,paper --vary seed=0,1,2 --output table.tex
    """
    from tats.study import sweep

    show(sweep(**options, progress=True), as_json, text.sweep)


@click.command()
@click.argument("benchmark")
@click.option("--store", metavar="DIR", show_default="stores/BENCHMARK", help="The cache to create or add to.")
@click.option("--runs", metavar="DIR", show_default="runs/BENCHMARK-row", help="Where the runs are kept.")
@click.option("--backbone", multiple=True, default=["dinov2-base"], help="As for extract.")
@click.option("--tracker", default="flow", help="As for extract. The paper has cotracker2.")
@study_options
def reproduce(as_json: bool, **options: Any) -> None:
    """Measure a benchmark's row of the paper, beside the published figures. Running it again resumes.

    BENCHMARK is ssv2_full, ssv2_small, kinetics, ucf101, hmdb51 or finegym.

    \b
    Example:
      tats reproduce ssv2_small --root /data/ssv2
    """
    from tats.study import reproduce

    show(reproduce(**options, progress=True), as_json, text.reproduction)


COMMANDS = (sweep, reproduce)

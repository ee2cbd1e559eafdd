"""Options that several commands share, and how a result is printed."""

import dataclasses
import json
import sys
from collections.abc import Callable
from typing import Any

import click

from tats.commands.text.stores import extraction
from tats.runtime.progress import plain_lines

Command = Callable[..., None]


def combined(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def show(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    click.echo(json.dumps(result, default=dataclasses.asdict) if as_json else plain_lines(as_text(result)))


def parse_part(context: click.Context, parameter: click.Parameter, text: str) -> tuple[int, int]:
    number, _, count = text.partition("/")
    if not (number.isdecimal() and count.isdecimal()):
        raise click.BadParameter(f"{text!r} is not I/N, as in 0/4.")
    return int(number), int(count)


def parse_axes(context: click.Context, parameter: click.Parameter, texts: tuple[str, ...]) -> dict[str, list[str]]:
    axes: dict[str, list[str]] = {}
    for text in texts:
        key, _, values = text.partition("=")
        if not values:
            raise click.BadParameter(f"{text!r} is not KEY=A,B, as in points=32,64.")
        axes.setdefault(key.strip(), []).extend(value.strip() for value in values.split(","))
    return axes


def finish_extraction(report: Any, strict: bool, as_json: bool) -> None:
    show(report, as_json, extraction)
    if report.failed and (strict or not report.videos):
        sys.exit(1)


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
device_option = click.option("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N.")
root_option = click.option("--root", metavar="DIR", help="A benchmark's videos, or where a list's paths start.")
lists_option = click.option("--lists", metavar="DIR", help="Local copies of a benchmark's split lists.")
tracker_dir_option = click.option(
    "--tracker-dir", metavar="DIR", help="The tracker's weights and code, or the .npz files."
)
by_group_option = click.option(
    "--by-group/--no-by-group",
    default=None,
    show_default="where there are groups, except in a benchmark",
    help="No query meets a support clip of its own group.",
)
overwrite_option = click.option("--overwrite", is_flag=True, help="Replace a file that tats did not write.")
trained_run_option = click.option("--run", metavar="DIR", show_default="the training-free model", help="A trained run.")
features_option = click.option(
    "--features",
    multiple=True,
    metavar="KEY=VALUE",
    help="Pick among several feature sets, as in grid=9. Repeatable.",
)
store_option = click.option(
    "--store", metavar="DIR", show_default="the only store under stores/", help="The feature cache."
)
tensorboard_option = click.option("--tensorboard", is_flag=True, help="Also log to the run's folder tensorboard/.")
report_options = combined(
    click.option("--report", metavar="FILE.html", help="Write curves, classes, confusions and the worst mistakes."),
    click.option("--baseline", metavar="DIR", help="Another run, to show beside this one in the report."),
    overwrite_option,
)
episode_options = combined(
    store_option,
    click.option("--splits", metavar="FILE", show_default="from the source", help="Columns label,split."),
    click.option("--way", type=int, show_default="5, or as many as there are", help="Classes in an episode."),
    click.option("--shot", default=1, help="Support clips for each class."),
    click.option("--seed", default=0, help="Fixes the episodes."),
    by_group_option,
    features_option,
    device_option,
)
point_options = combined(
    click.option("--points", type=int, show_default="the recipe's", help="Tracks per clip; 0 uses the patch grid."),
    click.option(
        "--selection",
        show_default="the recipe's",
        help="How tracks are chosen: motion, random, length or hod.",
    ),
    click.option("--seed-frames", show_default="all", help="all, or first for points born on the first frame."),
)
extraction_options = combined(
    click.argument("source"),
    click.option("--store", required=True, metavar="DIR", help="The cache to create or add to."),
    root_option,
    lists_option,
    click.option(
        "--backbone",
        multiple=True,
        default=["dinov2-base"],
        help="dinov2-small, -base, -large, siglip2-base, xclip-base, vjepa2-large, a hub id or a folder. "
        "Repeatable: the first gives the tokens, and the others pooled vectors.",
    ),
    click.option(
        "--tracker", default="flow", help="flow, flow-fast, cotracker2, cotracker3, tapir, npz or module:callable."
    ),
    tracker_dir_option,
    click.option("--decoder", default="pyav", help="pyav or decord."),
    click.option("--frames", default=8, help="Frames sampled from each clip."),
    click.option("--grid", default=16, help="Points are seeded on a GRID x GRID lattice."),
    click.option(
        "--image-size", type=int, show_default="224, or the backbone's own", help="The backbone's input side."
    ),
    click.option("--precision", default="auto", help="auto (16 or 8 bits where that pays) or float32 (exact)."),
    device_option,
    click.option("--batch-size", type=int, show_default="64 on CUDA, 1 per CPU core", help="Clips per batch."),
    click.option("--workers", type=int, help="Start a local Dask cluster of this size, one worker per GPU."),
    click.option("--scheduler", metavar="ADDRESS", help="Join this Dask cluster."),
    click.option(
        "--part", default="0/1", metavar="I/N", callback=parse_part, help="Do share I of N; count from 0 or from 1."
    ),
    click.option("--stall-seconds", default=120.0, help="Give up on a video that makes no progress for this long."),
    click.option("--prune", is_flag=True, help="Retire the store's clips that SOURCE does not list."),
    click.option("--overwrite", is_flag=True, help="Let a video replace another that has its id in the store."),
    click.option("--strict", is_flag=True, help="Exit with 1 if any video fails."),
    json_option,
)

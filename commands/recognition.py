"""The commands over the recogniser: predict, fit, events and watch; and the cache that they fill."""

import json
import sys
from typing import Any

import click

from tats.commands.options import (
    combined,
    device_option,
    json_option,
    overwrite_option,
    show,
    tracker_dir_option,
    trained_run_option,
)
from tats.commands.text import recognition as text
from tats.runtime.progress import note, plain

examples_options = combined(
    click.option(
        "--examples",
        multiple=True,
        metavar="SOURCE",
        help="A folder of clips for each action, a list, marks from BORIS, ELAN, Label Studio or subtitles, or a "
        "store. Repeatable.",
    ),
    click.option("--classes", metavar="A,B", help="Actions in words, alone or beside the examples."),
    click.option("--root", metavar="DIR", show_default="beside them", help="Where the marks' videos are."),
)
model_option = click.option("--model", metavar="FILE.tats", help="A recogniser from `tats fit`, in their place.")
backbone_option = click.option(
    "--backbone", multiple=True, show_default="dinov2-small, and xclip-base for clips and names", help="As for extract."
)
clip_options = combined(
    click.option("--names/--no-names", default=True, help="Read the examples' class names as text too."),
    trained_run_option,
    backbone_option,
    click.option("--tracker", show_default="the run's, or flow", help="As for extract."),
    tracker_dir_option,
)
min_score_option = click.option("--min-score", default=0.0, help="Leave out events that are less likely than this.")


@click.command()
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True)
@examples_options
@model_option
@clip_options
@click.option("--window", type=float, metavar="SECONDS", help="Label each window of this length. See also `events`.")
@click.option("--stride", type=float, metavar="SECONDS", show_default="half the window", help="Between windows.")
@click.option("--allow-none", is_flag=True, help='Answer "none of these" when no example is alike.')
@click.option("--none-below", type=float, metavar="MATCH", help="The same, with your own threshold.")
@device_option
@json_option
def predict(as_json: bool, **options: Any) -> None:
    """Label videos, or folders of them, from a few examples of each action or from names alone.

    \b
    Example:
      tats predict new.mp4 --examples my_actions
      tats predict new.mp4 --classes "wave,clap"
    """
    from tats.predict import predict

    predictions = predict(**options, progress=True)
    show(predictions, as_json, text.predictions)
    if any(prediction.error for prediction in predictions):
        sys.exit(1)


@click.command()
@examples_options
@click.option("--output", required=True, metavar="FILE.tats", help="The recogniser to write.")
@overwrite_option
@clip_options
@device_option
@json_option
def fit(as_json: bool, **options: Any) -> None:
    """Save what the examples teach as one small file, and say how good it is.

    \b
    Example:
      tats fit --examples marks.csv --output mine.tats
    """
    from tats.predict import fit

    show(fit(**options, progress=True), as_json, text.fit)


@click.command()
@click.argument("recordings", metavar="RECORDING...", nargs=-1, required=True)
@examples_options
@model_option
@click.option("--output", metavar="FILE", help=".csv, .tsv, .xlsx, .json, .eaf, .srt or .vtt; {name} gives one each.")
@click.option("--format", help="boris or label-studio, for --output.")
@click.option("--summary", metavar="FILE", help="Each class's count, total time and latency, as .csv or .xlsx.")
@click.option("--render", metavar="FILE.mp4", help="Draw the labels and a timeline on the video.")
@overwrite_option
@min_score_option
@backbone_option
@device_option
@json_option
def events(as_json: bool, **options: Any) -> None:
    """Find when each action starts and ends in long recordings, from a few marked intervals or clips.

    \b
    Example:
      tats events day.mp4 --examples marks.csv --output events.csv
    """
    from tats.predict import find_events

    found = find_events(**options, progress=True)
    show([event.record() for event in found.events] if as_json else found, as_json, text.events)
    for failure in found.failed:
        note(plain(f"{failure['video']} cannot be read: {failure['error']}."))
    if found.failed:
        sys.exit(1)


@click.command()
@click.argument("source", metavar="CAMERA")
@click.option("--model", required=True, metavar="FILE.tats", help="A recogniser from `tats fit`.")
@min_score_option
@click.option("--wait", default=60.0, metavar="SECONDS", help="How long a stream that stops has to return.")
@backbone_option
@device_option
@click.option("--json", "as_json", is_flag=True, help="Print each event as a line of JSON.")
def watch(as_json: bool, **options: Any) -> None:
    """Print events as they happen. CAMERA is a camera's number, a file, - for a pipe, or an address.

    \b
    Example:
      tats watch 0 --model mine.tats
    """
    from tats.predict import watch

    for event in watch(**options, progress=True):
        click.echo(json.dumps(event.record()) if as_json else text.live_event(event))


@click.command()
@click.option("--clear", is_flag=True, help="Delete them. They are extracted again when needed.")
@json_option
def cache(clear: bool, as_json: bool) -> None:
    """Show how much room the cached features of recordings and examples take.

    \b
    Example:
      tats cache --clear
    """
    from tats.runtime import user_cache

    facts = {"folder": str(user_cache.cache_folder()), "bytes": user_cache.feature_bytes(), "cleared": clear}
    if clear:
        user_cache.clear_features()
    show(facts | {"most_recording_bytes": user_cache.most_recording_bytes()}, as_json, text.cache)


COMMANDS = (predict, fit, events, watch, cache)

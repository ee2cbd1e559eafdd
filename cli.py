"""The `tats` command: parse, call, print. Each command imports its own work, so that --help starts at once."""

import dataclasses
import json
import signal
import sys
from collections.abc import Callable
from typing import Any

import click

from tats import reports
from tats.errors import TatsError

Command = Callable[..., None]


def combined(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def apply(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def show(result: Any, as_json: bool, as_text: Callable[[Any], str]) -> None:
    click.echo(json.dumps(result, default=dataclasses.asdict) if as_json else as_text(result))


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


json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")
device_option = click.option("--device", default="auto", help="auto, cpu, mps, cuda or cuda:N.")
root_option = click.option("--root", metavar="DIR", help="A benchmark's videos, or where a list's paths start.")
lists_option = click.option("--lists", metavar="DIR", help="Local copies of a benchmark's split lists.")
tracker_dir_option = click.option(
    "--tracker-dir", metavar="DIR", help="The tracker's weights and code, or the .npz files."
)
by_group_option = click.option("--by-group", is_flag=True, help="No query meets a support clip of its own group.")
trained_run_option = click.option("--run", metavar="DIR", show_default="the training-free model", help="A trained run.")
features_option = click.option(
    "--features",
    multiple=True,
    metavar="KEY=VALUE",
    help="Pick among several feature sets, as in grid=9. Repeatable.",
)
episode_options = combined(
    click.option("--store", metavar="DIR", show_default="the only store under stores/", help="The feature cache."),
    click.option("--splits", metavar="CSV", show_default="from the source", help="Columns label,split."),
    click.option("--way", type=int, show_default="5, or as many as there are", help="Classes in an episode."),
    click.option("--shot", default=1, help="Support clips for each class."),
    click.option("--seed", default=0, help="Fixes the episodes."),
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


@click.group(context_settings={"show_default": True, "help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="tats")
def commands() -> None:
    """Recognise new actions in video from a few examples.

    \b
    Example:
      tats extract my_videos --store stores/mine
      tats train
      tats eval --run runs/mine
    """


@commands.command()
@click.argument("source")
@click.option("--store", required=True, metavar="DIR", help="The cache to create or add to.")
@root_option
@lists_option
@click.option("--backbone", default="dinov2-base", help="dinov2-small, -base, -large, a hub id or a folder.")
@click.option("--tracker", default="flow", help="flow, cotracker2, cotracker3, tapir, npz or module:callable.")
@tracker_dir_option
@click.option("--decoder", default="pyav", help="pyav or decord.")
@click.option("--frames", default=8, help="Frames sampled from each clip.")
@click.option("--grid", default=16, help="Points are seeded on a GRID x GRID lattice.")
@click.option("--image-size", default=224, help="The whole frame is resized to this square.")
@click.option("--precision", default="auto", help="auto (16-bit where the device has it) or float32.")
@device_option
@click.option("--batch-size", type=int, show_default="16 on a GPU, 1 per CPU core", help="Clips per backbone call.")
@click.option("--workers", type=int, help="Start a local Dask cluster of this size, one worker per GPU.")
@click.option("--scheduler", metavar="ADDRESS", help="Join this Dask cluster.")
@click.option(
    "--part", default="0/1", metavar="I/N", callback=parse_part, help="Do share I of N; count from 0 or from 1."
)
@click.option("--stall-seconds", default=120.0, help="Give up on a video that makes no progress for this long.")
@click.option("--prune", is_flag=True, help="Retire the store's clips that SOURCE does not list.")
@click.option("--strict", is_flag=True, help="Exit with 1 if any video fails.")
@json_option
def extract(strict: bool, as_json: bool, **options: Any) -> None:
    """Cache the tracks and tokens of SOURCE: a folder, a CSV list, a video or a benchmark.

    The benchmarks are ssv2_full, ssv2_small, kinetics, ucf101, hmdb51 and finegym.
    Running it again does only what is missing, changed or failed.

    \b
    Example:
      tats extract my_videos --store stores/mine --backbone dinov2-small
    """
    from tats.extract import extract

    report = extract(**options, progress=True)
    show(report, as_json, reports.extraction)
    if report.failed and (strict or not report.videos):
        sys.exit(1)


@commands.command()
@click.option("--run", metavar="DIR", show_default="runs/ and the store's name", help="Where the run is kept.")
@episode_options
@click.option("--recipe", default="default", help="default, or paper for the published model.")
@click.option("--episodes", type=int, show_default="the recipe's", help="In all; the schedule scales to it.")
@point_options
@click.option("--reverse", is_flag=True, help="Also train on reversed clips; only if that keeps their class.")
@click.option("--split-seed", default=0, help="Divides the classes when nothing else does.")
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
        show(result, as_json, reports.training)


@commands.command("eval")
@trained_run_option
@episode_options
@click.option("--split", show_default="test, or all where there are no splits", help="test, val or all.")
@click.option("--episodes", default=10_000, help="How many to score.")
@by_group_option
@point_options
@json_option
def evaluate(as_json: bool, **options: Any) -> None:
    """Measure few-shot accuracy.

    \b
    Example:
      tats eval --store stores/mine --run runs/mine --shot 5
    """
    from tats.train import evaluate

    show(evaluate(**options, progress=True), as_json, reports.evaluation)


@commands.command()
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True)
@click.option("--examples", required=True, metavar="DIR", help="A folder of clips for each action, or a CSV list.")
@trained_run_option
@click.option("--backbone", show_default="the run's, or dinov2-base", help="As for extract.")
@click.option("--tracker", show_default="the run's, or flow", help="As for extract.")
@tracker_dir_option
@click.option("--window", type=float, metavar="SECONDS", help="Label each window of this length: a timeline.")
@click.option("--stride", type=float, metavar="SECONDS", show_default="half the window", help="Between windows.")
@click.option("--allow-none", is_flag=True, help='Answer "none of these" when no example is alike.')
@click.option("--none-below", type=float, metavar="MATCH", help="The same, with your own threshold.")
@device_option
@json_option
def predict(as_json: bool, **options: Any) -> None:
    """Label videos, or folders of them, from a few examples of each action.

    \b
    Example:
      tats predict new.mp4 --examples my_actions
    """
    from tats.predict import predict

    predictions = predict(**options, progress=True)
    show(predictions, as_json, reports.predictions)
    if any(prediction.error for prediction in predictions):
        sys.exit(1)


@commands.command()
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
@click.option("--backbone", default="dinov2-base", help="As for extract.")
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

    show(sweep(**options, progress=True), as_json, reports.sweep)


@commands.command("inspect-store")
@click.argument("store", metavar="[DIR]", required=False)
@click.argument("clip_id", metavar="[ID]", required=False)
@features_option
@click.option("--verify", is_flag=True, help="Check every byte; exit with 1 if any is damaged.")
@click.option("--repair", is_flag=True, help="Verify, and mark damaged clips for extraction to redo.")
@json_option
def inspect_store(
    store: str | None,
    clip_id: str | None,
    features: tuple[str, ...],
    verify: bool,
    repair: bool,
    as_json: bool,
) -> None:
    """Summarise a store, or show the tracks of the clip ID.

    \b
    Example:
      tats inspect-store stores/mine walk/001.mp4
    """
    from tats.store import open_store, summarise_clip, summarise_store, verify_store

    if verify or repair:
        found = verify_store(store, repair=repair, progress=True)
        checks = {"ok": found.ok, "repaired": repair, **dataclasses.asdict(found)}
        show(checks | (summarise_store(store, features) if found.ok else {}), as_json, reports.verification)
        sys.exit(0 if found.ok or repair else 1)
    if clip_id:
        show(summarise_clip(open_store(store, features)[clip_id]), as_json, reports.clip)
    else:
        show(summarise_store(store, features), as_json, reports.store)


@commands.group()
def stad() -> None:
    """Action detection: who does what, when and where.

    \b
    Example:
      tats stad score detections.csv --truth JHMDB-GT.pkl
    """


@stad.command()
@click.argument("detections", metavar="DETECTIONS.csv")
@click.option("--truth", required=True, metavar="FILE", help="An ACT pickle, pyannot.pkl or a CSV of boxes.")
@click.option("--split", default=1, help="Whose test videos to score, counted from 1.")
@json_option
def score(as_json: bool, **options: Any) -> None:
    """Frame-mAP and video-mAP of detections, as given, by the ACT protocol.

    The columns are video, frame (from 1), label, tube, score, x1, y1, x2, y2 (pixels).

    \b
    Example:
      tats stad score detections.csv --truth JHMDB-GT.pkl --split 1
    """
    from tats.stad import score

    scores = dataclasses.asdict(score(**options))
    show(scores.pop("means") | scores, as_json, reports.detection_scores)


@commands.command()
@click.argument("folder", default="demo-output")
@device_option
@json_option
def demo(as_json: bool, **options: Any) -> None:
    """Generate videos in FOLDER, then extract, train and evaluate.

    \b
    Example:
      tats demo
    """
    from tats.demo import run_demo

    show(run_demo(**options, progress=True), as_json, reports.demo)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # A scheduler's warning also saves finished work.
    try:
        sys.exit(commands.main(prog_name="tats", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except TatsError as error:
        sys.exit(f"Error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"Error: {where}{error.strerror or error}. Check the path, its permissions and the free space.")
    except click.Abort:
        click.echo("Interrupted. Finished work is saved; run the same command again to resume.", err=True)
        sys.exit(130)


if __name__ == "__main__":
    main()

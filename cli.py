"""The `tats` command: parse, call, print. Each command imports its own work, so that --help starts at once."""

import dataclasses
import io
import signal
import sys
from contextlib import suppress
from typing import Any

import click

from tats import reports
from tats.commands import recognition
from tats.commands.detection import stad
from tats.commands.options import (
    by_group_option,
    device_option,
    episode_options,
    extraction_options,
    features_option,
    finish_extraction,
    json_option,
    lists_option,
    overwrite_option,
    parse_axes,
    point_options,
    report_options,
    root_option,
    show,
    tensorboard_option,
    tracker_dir_option,
    trained_run_option,
)
from tats.errors import TatsError, lacks_memory
from tats.progress import note, plain_lines

_RESUMABLE = ("extract", "train", "sweep", "demo")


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
@extraction_options
def extract(strict: bool, as_json: bool, **options: Any) -> None:
    """Cache the tracks and tokens of SOURCE: a folder, a CSV list, a video or a benchmark.

    The benchmarks are ssv2_full, ssv2_small, kinetics, ucf101, hmdb51, finegym, jhmdb and ucf101_24.
    Running it again does only what is missing, changed or failed.

    \b
    Example:
      tats extract my_videos --store stores/mine --backbone dinov2-small
    """
    from tats.extract import extract

    finish_extraction(extract(**options, progress=True), strict, as_json)


@commands.command()
@click.option("--run", metavar="DIR", show_default="runs/ and the store's name", help="Where the run is kept.")
@episode_options
@click.option("--recipe", default="default", help="default, or paper for the published model.")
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
        show(result, as_json, reports.training)


@commands.command("eval")
@trained_run_option
@episode_options
@click.option("--split", show_default="test, or all where there are no splits", help="test, val or all.")
@click.option("--episodes", default=10_000, help="How many to score.")
@click.option("--names", is_flag=True, help="Also read class names as text; needs xclip-base or siglip2-base.")
@point_options
@report_options
@json_option
def evaluate(as_json: bool, report: str | None, baseline: str | None, overwrite: bool, **options: Any) -> None:
    """Measure few-shot accuracy.

    \b
    Example:
      tats eval --store stores/mine --run runs/mine --shot 5
    """
    if report or baseline:
        from tats.viewer import report_evaluation

        result = report_evaluation(report, baseline=baseline, overwrite=overwrite, **options, progress=True)
    else:
        from tats.train import evaluate

        result = evaluate(**options, progress=True)
    show(result, as_json, reports.evaluation)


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

    show(sweep(**options, progress=True), as_json, reports.sweep)


@commands.command("inspect-store")
@click.argument("store", metavar="[DIR]", required=False)
@click.argument("clip_id", metavar="[ID]", required=False)
@features_option
@click.option("--verify", is_flag=True, help="Check every byte; exit with 1 if any is damaged.")
@click.option("--repair", is_flag=True, help="Verify, and mark damaged clips for extraction to redo.")
@click.option("--serve", is_flag=True, help="Browse the whole store in a web page, on loopback.")
@click.option("--port", default=0, show_default="any free one", help="For --serve.")
@click.option("--html", metavar="PATH", help="Write a page of some clips that opens from disk. ID may hold * and ?.")
@click.option("--sample", default=40, metavar="N", help="How many clips --html takes, spread over the classes.")
@click.option("--render", metavar="FILE", help="Draw the clip ID as a .png contact sheet, a .gif or an .mp4.")
@click.option("--root", metavar="DIR", help="Where the videos are now, if they have moved.")
@overwrite_option
@trained_run_option
@json_option
def inspect_store(
    store: str | None,
    clip_id: str | None,
    features: tuple[str, ...],
    verify: bool,
    repair: bool,
    serve: bool,
    port: int,
    html: str | None,
    sample: int,
    render: str | None,
    overwrite: bool,
    as_json: bool,
    **view: Any,
) -> None:
    """Summarise a store, browse it, or show the tracks of the clip ID.

    \b
    Example:
      tats inspect-store stores/mine --serve
      tats inspect-store stores/mine walk/001.mp4 --render walk.gif
    """
    from tats.store import open_store, summarise_clip, summarise_store, verify_store

    if sum(map(bool, (verify or repair, serve, html or render))) > 1:
        raise TatsError("--verify, --serve and --html or --render are separate jobs. Give one at a time.")
    if serve:
        from tats.viewer import make_server

        with make_server(store, port=port, features=features, **view) as server, suppress(KeyboardInterrupt):
            show({"url": server.url(clip_id), "port": server.server_port}, as_json, reports.serving)
            server.serve_forever()
        return
    if html or render:
        from tats.viewer import render_clip, write_page

        view |= {"overwrite": overwrite}
        written = [str(render_clip(store, clip_id, render, features=features, **view))] if render else []
        if html:
            written.append(
                str(write_page(store, html, ids=clip_id, sample=sample, features=features, **view, progress=True))
            )
        show(summarise_store(store, features) | {"written": written}, as_json, reports.written)
        return
    if verify or repair:
        found = verify_store(store, repair=repair, progress=True)
        checks = {"ok": found.ok, "repaired": repair, **dataclasses.asdict(found)}
        show(checks | (summarise_store(store, features) if found.ok else {}), as_json, reports.verification)
        sys.exit(0 if found.ok or repair else 1)
    if clip_id:
        show(summarise_clip(open_store(store, features)[clip_id]), as_json, reports.clip)
    else:
        show(summarise_store(store, features), as_json, reports.store)


for command in (*recognition.COMMANDS, stad):
    commands.add_command(command)


@commands.command()
@click.argument("folder", default="demo-output")
@device_option
@json_option
def demo(as_json: bool, **options: Any) -> None:
    """Generate videos in FOLDER, then extract, train, evaluate and detect.

    \b
    Example:
      tats demo
    """
    from tats.demo import run_demo

    show(run_demo(**options, progress=True), as_json, reports.demo)


def main() -> None:
    # A scheduler's warning and a closed terminal also save finished work, unless nohup has asked to go on.
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name should not fail a finished job in an ASCII locale.
    try:
        sys.exit(commands.main(prog_name="tats", standalone_mode=False))
    except click.ClickException as error:
        error.show(usage := io.StringIO())
        note(usage.getvalue().rstrip())
        sys.exit(error.exit_code)
    except click.Abort:
        resumes = next((word for word in sys.argv[1:] if word != "stad"), None) in _RESUMABLE
        saved = " Finished work is saved; run the same command again to resume."
        with suppress(OSError):  # The terminal may be gone.
            note("Interrupted." + saved * resumes)
        sys.exit(130)
    except Exception as error:
        if (message := _explained(error)) is None:
            raise
        sys.exit(plain_lines(f"Error: {message}"))


def _explained(error: Exception) -> str | None:
    """None for a fault in tats itself, whose traceback should be seen."""
    if isinstance(error, TatsError):
        return str(error)
    if lacks_memory(error):
        return "There is not enough memory. Close other programs, raise this job's limit, or give it less at a time."
    if isinstance(error, OSError):
        where = f"{error.filename}: " if error.filename else ""
        return f"{where}{error.strerror or error}. Check the path, its permissions and the free space."
    return None


if __name__ == "__main__":
    main()

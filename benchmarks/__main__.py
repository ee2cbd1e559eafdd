"""`python -m tats.benchmarks`, which `make bench` runs. With no command: those that need no data."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

import click

from tats.benchmarks.ablation import ablation
from tats.benchmarks.extraction import extraction_memory, extraction_speed
from tats.benchmarks.index import index_speed
from tats.benchmarks.tracking import badja_accuracy
from tats.demo.figures import generate_videos
from tats.reports import table

PATH = click.Path(exists=True, path_type=Path)


def report(title: str, figures: Mapping[str, object]) -> None:
    rows = [(name, f"{value:.2f}" if isinstance(value, float) else value) for name, value in figures.items()]
    click.echo("\n".join([title, *table(rows)]))


def scratch_folder() -> Path:
    return Path(click.get_current_context().with_resource(tempfile.TemporaryDirectory(prefix="tats-bench-")))


@click.group(invoke_without_command=True, context_settings={"show_default": True})
@click.pass_context
def main(context: click.Context) -> None:
    if context.invoked_subcommand is None:
        context.invoke(speed)
        context.invoke(index)
        context.invoke(memory, minutes=2)


@main.command()
@click.argument("videos", type=PATH, required=False)
@click.option("--backbone", default="dinov2-small")
@click.option("--precision", default="auto")
def speed(videos: Path | None, backbone: str, precision: str) -> None:
    """Extraction of VIDEOS, or of generated clips, beside the float32 backbone alone."""
    if videos is None:
        generate_videos(videos := scratch_folder(), clips_per_class=8)
    report("Extraction", extraction_speed(videos, scratch_folder(), backbone, precision))


@main.command()
def index() -> None:
    """Opening a store, and planning a rerun."""
    for clip_count in (7_000, 70_000, 700_000):
        report("Index", index_speed(scratch_folder(), clip_count))


@main.command()
@click.option("--minutes", default=60.0)
def memory(minutes: float) -> None:
    """Peak memory for a long 1080p video beside a short one."""
    report("Memory", extraction_memory(scratch_folder(), "dinov2-small", minutes))


@main.command()
@click.argument("badja", type=PATH)
def tracking(badja: Path) -> None:
    """The built-in tracker's accuracy."""
    report("Tracking", badja_accuracy(badja))


@main.command()
@click.argument("store", type=PATH)
@click.option("--splits", type=PATH)
@click.option("--run", type=PATH)
def ideas(store: Path, splits: Path | None, run: Path | None) -> None:
    """The default model's accuracy with each idea taken out."""
    report("Accuracy at 1 / 5 shots", ablation(store, splits, run))


main()

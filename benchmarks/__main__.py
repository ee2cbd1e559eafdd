"""`python -m benchmarks`, which `make bench` runs. With no command: every speed, on generated videos."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import cache, wraps
from pathlib import Path
from typing import Any

import click

from benchmarks.accuracy.ablation import generated_gain, stream_ablation, training_gain
from benchmarks.accuracy.events import event_accuracy
from benchmarks.accuracy.few_shot_detection import SCENES, few_shot_detection
from benchmarks.accuracy.fidelity import encoder_fidelity
from benchmarks.accuracy.mixer import Fitter, as_json
from benchmarks.accuracy.open_set import open_set
from benchmarks.accuracy.review import review
from benchmarks.accuracy.sets import accuracy_suite, shown, unrelated_cosines, weight_on_actors
from benchmarks.accuracy.shift_study import shift_study
from benchmarks.accuracy.tracking import badja_accuracy
from benchmarks.data.samples import DATA_SETS, write_clips, write_handheld_clips
from benchmarks.data.suite import JUDGED, ClipSet, generated_sets, objects_store, real_sets
from benchmarks.speed.episodes import episode_speed, read_speed
from benchmarks.speed.extraction import command_speed, detr_speed, extraction_memory, extraction_speed, list_windows
from benchmarks.speed.index import index_speed
from benchmarks.speed.official import LiveBackbone
from benchmarks.speed.stages import device_cost, host_cost
from benchmarks.speed.startup import startup_speed
from tats.commands.text.lines import table
from tats.demo.figures import generate_videos
from tats.extract import extract
from tats.runtime.hardware import core_count, pick_device
from tats.stad.settings import LATE_SHIFTS
from tats.store import open_store

PATH = click.Path(exists=True, path_type=Path)
PARTS = (
    "extraction",
    "avx2",
    "sizes",
    "windows",
    "host",
    "throughput",
    "stages",
    "detr",
    "episodes",
    "reads",
    "startup",
)
_AVX2 = {"ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2", "ATEN_CPU_CAPABILITY": "avx2"}
_GPU_CLIPS = 10_000
_SIZES = {
    "40 s at 320 x 240": (8, (320, 240), 40),
    "2 s at 1080p": (40, (1920, 1080), 2),
    "40 s at 1080p": (4, (1920, 1080), 40),
}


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


@main.command()
@click.argument("videos", type=PATH, required=False)
@click.option("--only", multiple=True, type=click.Choice(PARTS), help="Repeatable.")
@click.option("--backbone", show_default="dinov2-small on a CPU, dinov2-base on a GPU")
@click.option("--recordings", type=PATH, help="Long videos from a fixed camera, to cut into overlapping windows.")
@click.option("--against", type=PATH, help="Another checkout of tats, to time on the same work.")
@click.option("--device", default="auto")
def speed(
    videos: Path | None,
    only: tuple[str, ...],
    backbone: str | None,
    recordings: Path | None,
    against: Path | None,
    device: str,
) -> None:
    """Each interface beside the usual way, on VIDEOS or on generated clips. Needs several GB of temporary space."""
    parts, where, store = set(only or PARTS), pick_device(device), scratch_folder() / "store"
    on_cpu = where.type == "cpu"
    backbone = backbone or ("dinov2-small" if on_cpu else "dinov2-base")
    options = ("--backbone", backbone, "--device", where)
    if videos is None:
        generate_videos(videos := scratch_folder(), clips_per_class=8 if on_cpu else 50)
    click.echo(f"{backbone} on {where}, with {core_count()} cores. Baselines are timed on samples.")
    live = cache(lambda: LiveBackbone(backbone, where))
    if "extraction" in parts:
        report("Extraction", extraction_speed(videos, store, options, live(), against))
    if "avx2" in parts and on_cpu:
        click.echo("With oneDNN, MKL and ATen capped at AVX2, and so without bfloat16:")
        again = ["speed", videos, "--only", "extraction", *options]
        subprocess.run([sys.executable, "-m", "benchmarks", *map(str, again)], env=os.environ | _AVX2, check=True)
    for name, shape in _SIZES.items() if "sizes" in parts else ():
        clips = write_clips(scratch_folder() / "videos", *shape)
        report(f"Extraction of {name}", extraction_speed(clips, scratch_folder() / "s", options, live(), against))
    if "windows" in parts and recordings:
        windows = list_windows(recordings, scratch_folder() / "windows.csv")
        report("Windows of 2 s every 1 s", command_speed(windows, scratch_folder() / "s", options, against)[1])
    for like in DATA_SETS if "host" in parts else ():
        clips = write_handheld_clips(scratch_folder() / "videos", 320 * core_count(), like)
        report(f"The host's work on clips like {like}'s", host_cost(clips, scratch_folder()))
    for like in DATA_SETS if "throughput" in parts and not on_cpu else ():
        clips = write_handheld_clips(scratch_folder() / "videos", _GPU_CLIPS, like)
        figures = command_speed(clips, scratch_folder() / "s", options, None)[1]
        report(f"Extraction of clips like {like}'s", figures | device_cost(clips, [backbone], where))
    if "stages" in parts:
        report("Stages", device_cost(videos, [backbone], where))
    if "detr" in parts:
        report("DETR", detr_speed(videos, scratch_folder(), where))
    if parts & {"episodes", "reads", "startup"}:
        extract(videos, store, backbone=backbone, device=device)
    if "episodes" in parts:
        report("Episodes", episode_speed(open_store(store), scratch_folder(), live()))
    for count in (100, 10_000) if "reads" in parts else ():
        report(f"Reading a store of {count:,} clips", read_speed(open_store(store), scratch_folder(), count, against))
    if "startup" in parts:
        report("Starting", startup_speed(open_store(store), scratch_folder(), backbone))


@main.command()
@click.argument("video", type=PATH)
@click.option(
    "--backbone", "names", multiple=True, default=["dinov2-small", "siglip2-base", "xclip-base", "vjepa2-large"]
)
@click.option("--device", default="auto")
def encoders(video: Path, names: tuple[str, ...], device: str) -> None:
    """Each encoder's stored vectors beside transformers'."""
    for name in names:
        report(f"{name}: cosine of tokens, CLS and pooled", encoder_fidelity(video, name, scratch_folder(), device))


def with_sets(command: Callable[..., None]) -> Callable[..., None]:
    """DATA holds any of jhmdb/, weizmann/, overhead/ and dark/."""

    @main.command()
    @click.argument("data", type=PATH)
    @click.option("--stores", type=Path, show_default="a temporary folder", help="Keeps the features for the next run.")
    @click.option("--backbone", multiple=True, default=["dinov2-small"], help="Repeatable.")
    @click.option("--tracker", default="flow")
    @click.option("--precision", default="auto")
    @wraps(command)
    def run(data: Path, stores: Path | None, **options: Any) -> None:
        stores = stores or scratch_folder()
        command(real_sets(data, stores, **options) | generated_sets(stores, **options), data)

    return run


@with_sets
def accuracy(sets: Mapping[str, ClipSet], data: Path) -> None:
    """The training-free model on the sets in DATA: jhmdb/, weizmann/, overhead/ and dark/."""
    for name, rows in accuracy_suite(sets):
        report(f"{name} at 1 / 5 shots, with a mixer fitted without it; with the shipped one", dict(rows))
    if (truth := data / "jhmdb" / "JHMDB-GT.pkl").is_file():
        report("Weight on the actor", {"by frame / by track": shown(weight_on_actors(sets["JHMDB"], truth))})


@with_sets
def mixer(sets: Mapping[str, ClipSet], _: Path) -> None:
    """Fits the mixer on the sets in DATA, and prints models/mixer.json."""
    click.echo(as_json(Fitter(sets).fit()), nl=False)


@with_sets
def streams(sets: Mapping[str, ClipSet], _: Path) -> None:
    """The suite with each stream taken out."""
    report(f"At 1 shot: {' / '.join(name for name in JUDGED if name in sets)}", dict(stream_ablation(sets)))


@with_sets
def training(sets: Mapping[str, ClipSet], _: Path) -> None:
    """The suite after training on JHMDB's training classes."""
    figures = dict(training_gain(sets, scratch_folder() / "run"))
    report(f"At 1 shot: {' / '.join(name for name in JUDGED if name in sets)}", figures)


@with_sets
def none(sets: Mapping[str, ClipSet], _: Path) -> None:
    """Calibration, and "none of these" with a third of the classes withheld."""
    rows = {name: shown(open_set(sets[name])) for name in JUDGED if name in sets}
    report("At 5 shots, in percent: calibration error / right answers kept / unknown actions refused", rows)


@main.command()
@click.argument("marks", type=PATH)
@click.argument("truth", type=PATH)
@click.option("--windows", is_flag=True, help="Also label windows with `predict`, which is slow.")
def events(marks: Path, truth: Path, windows: bool) -> None:
    """Events in the recordings of TRUTH from the examples in MARKS, whole and live."""
    report("Time F1 / event F1", dict(event_accuracy(marks, truth, windows=windows)))


@main.command()
@click.option("--stores", type=Path, show_default="a temporary folder", help="Keeps the features for the next run.")
@click.option("--backbone", default="dinov2-small")
@click.option("--episodes", type=int, show_default="the default recipe's")
def objects(stores: Path | None, backbone: str, episodes: int | None) -> None:
    """Both recipes on a generated stand-in for SSv2."""
    store = objects_store(stores or scratch_folder(), backbone=backbone)
    report("Generated objects, 5-way at 1 shot", dict(generated_gain(store, scratch_folder(), episodes)))


@main.command()
@click.argument("store", type=PATH)
def unrelated(store: Path) -> None:
    """An encoder's cosines between clips of different places."""
    report("Mean cosines", unrelated_cosines(open_store(store)))


@main.command()
def index() -> None:
    """Opening a store, and planning a rerun."""
    for clip_count in (7_000, 70_000, 700_000):
        report("Index", index_speed(scratch_folder(), clip_count))


@main.command()
@click.option("--minutes", default=20.0)
def memory(minutes: float) -> None:
    """Peak memory for a long 1080p video beside a short one."""
    report("Memory", extraction_memory(scratch_folder(), "dinov2-small", minutes))


@main.command()
@click.argument("badja", type=PATH)
def tracking(badja: Path) -> None:
    """The built-in trackers' accuracy."""
    for tracker in ("flow", "flow-fast"):
        report(tracker, badja_accuracy(badja, tracker))


@main.command()
@click.argument("store", type=PATH)
@click.argument("truth", type=PATH)
@click.option("--shift", "names", multiple=True, default=LATE_SHIFTS, type=click.Choice(LATE_SHIFTS))
@click.option("--seeds", default=5)
@click.option("--steps", type=int, show_default="the recipe's")
def shifts(store: Path, truth: Path, names: tuple[str, ...], seeds: int, steps: int | None) -> None:
    """The detection paper's study. The decoder's rows need a store made with --keep-encoder."""
    for name, scores in shift_study(store, truth, names, seeds, steps):
        report(name, scores)


@main.command("few-shot-detection")
@click.argument("jhmdb", type=PATH)
@click.option("--only", multiple=True, default=SCENES, type=click.Choice(SCENES), help="Repeatable.")
@click.option("--every", default="auto")
@click.option("--stores", type=Path, show_default="a temporary folder", help="Keeps the features for the next run.")
def detection(jhmdb: Path, only: tuple[str, ...], every: str, stores: Path | None) -> None:
    """Detection from 1 and 5 examples. JHMDB holds the class folders and JHMDB-GT.pkl."""
    for name, scores in few_shot_detection(jhmdb, stores or scratch_folder(), only, every):
        report(name, scores)


main.add_command(review)
main()

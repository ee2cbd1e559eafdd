"""`tats stad`: the detection commands."""

import dataclasses
import sys
from typing import Any

import click
from click.core import ParameterSource

from tats.commands.options import (
    combined,
    device_option,
    extraction_options,
    features_option,
    finish_extraction,
    json_option,
    overwrite_option,
    report_options,
    show,
    store_option,
    tensorboard_option,
    tracker_dir_option,
)
from tats.commands.recognition import examples_options, model_option
from tats.commands.text import detection as text
from tats.commands.text.scores import detection_scores

annotation_options = combined(
    store_option,
    click.option("--run", metavar="DIR", show_default="runs/ and the store's name with -stad", help="The detector."),
    click.option("--truth", metavar="FILE", help="An ACT pickle, pyannot.pkl, a table, CVAT's XML or AVA's CSV."),
    click.option("--root", metavar="DIR", help="The data set's folder, where the annotations are looked for."),
    features_option,
    device_option,
)


def show_scores(scores: Any, as_json: bool) -> None:
    fields = dataclasses.asdict(scores)
    show(fields.pop("means") | fields, as_json, detection_scores)


@click.group()
def stad() -> None:
    """Action detection: who does what, when and where.

    \b
    Example:
      tats stad detect new.mp4 --examples my_actions --render seen.mp4
    """


@stad.command()
@extraction_options
@click.option("--detector", default="detr-resnet-50", help="A DETR for COCO: this, a hub id or a folder.")
@click.option("--every", default="1", metavar="N", help="Run DETR on every N-th frame; auto is five a second.")
@click.option("--actor", default="person", help="Whom to find: any of COCO's classes, or several with commas.")
@click.option("--short-side", type=int, show_default="its own, within 320 to 480", help="Of the frame, in pixels.")
@click.option("--shift", default="none", help="none, backbone, encoder-input, encoder or encoder-output.")
@click.option("--shift-fraction", default="1/8", help="Of the channels, each way: 1/8 or 1/4.")
@click.option("--keep-encoder", is_flag=True, help="Also cache the encoder's output, to replay the decoder.")
@click.option(
    "--tokens/--no-tokens",
    default=None,
    show_default="if --backbone is given or the store has some",
    help="Also cache tracks and tokens, which the default detector needs.",
)
@click.pass_context
def extract(context: click.Context, strict: bool, as_json: bool, **options: Any) -> None:
    """Cache DETR's queries for SOURCE: a folder, a CSV list, a video, jhmdb or ucf101_24.

    Running it again does only what is missing, changed or failed.

    \b
    Example:
      tats stad extract jhmdb --root data/jhmdb --store stores/jhmdb --backbone dinov2-small
    """
    from tats.stad import extract_queries

    given = {
        key: value for key, value in options.items() if context.get_parameter_source(key) != ParameterSource.DEFAULT
    }
    finish_extraction(extract_queries(**given, progress=True), strict, as_json)


@stad.command()
@annotation_options
@click.option("--split", default=1, help="Whose training videos to use, counted from 1.")
@click.option("--recipe", default="default", help="default, or paper for the published model.")
@click.option(
    "--shift", show_default="matched", help="The paper's: none, unmatched, matched, decoder, decoder+matched."
)
@click.option("--shift-fraction", show_default="1/8", help="Of the channels, each way: 1/8 or 1/4.")
@click.option("--train-decoder", is_flag=True, help="Train DETR's decoder with the paper's heads.")
@click.option("--steps", type=int, show_default="the recipe's", help="Gradient steps.")
@click.option("--seed", default=0, help="Fixes the starting weights and the batches.")
@tensorboard_option
@json_option
def train(as_json: bool, **options: Any) -> None:
    """Train a detector from a store and annotations. Running it again resumes.

    \b
    Example:
      tats stad train --store stores/jhmdb --truth JHMDB-GT.pkl
    """
    from tats.stad import train_detector

    show(train_detector(**options, progress=True), as_json, text.detector_training)


@stad.command("eval")
@annotation_options
@click.option("--split", show_default="the run's", help="Whose test videos to score; or val, in a CSV.")
@click.option("--output", metavar="FILE.csv", help="Write the tubes, as `stad score` reads them.")
@report_options
@json_option
def evaluate(as_json: bool, report: str | None, baseline: str | None, **options: Any) -> None:
    """Frame-mAP and video-mAP of a trained detector. The annotations are the run's unless named.

    \b
    Example:
      tats stad eval --store stores/jhmdb --report report.html
    """
    if report or baseline:
        from tats.viewer import report_detector

        show_scores(report_detector(report, baseline=baseline, **options, progress=True), as_json)
    else:
        from tats.stad import evaluate_detector

        show_scores(evaluate_detector(**options, progress=True), as_json)


@stad.command()
@click.argument("videos", metavar="VIDEO...", nargs=-1, required=True)
@examples_options
@model_option
@click.option("--run", metavar="DIR", help="A trained detector. Beside examples it only refines the boxes.")
@click.option("--actor", show_default="person", help="Any of COCO's classes, as in dog or cat,dog; or moving.")
@click.option("--output", metavar="FILE", help="Write the boxes as .csv, .json, or CVAT's .xml.")
@click.option("--events", metavar="FILE", help="Write who does what and when, in any format of `tats events`.")
@click.option("--format", help="ava for --output; boris or label-studio for --events.")
@click.option("--render", metavar="FILE.mp4", help="Write the video with the tubes drawn.")
@overwrite_option
@click.option("--min-score", type=float, show_default="the detector's", help='What is less likely is "none of these".')
@click.option("--every", metavar="N", show_default="the run's, or auto", help="As for stad extract.")
@click.option("--detector", show_default="the run's, or detr-resnet-50", help="As for stad extract.")
@click.option("--backbone", multiple=True, show_default="the run's, or as for predict", help="As for extract.")
@click.option("--tracker", show_default="the run's, or flow", help="As for extract.")
@tracker_dir_option
@device_option
@json_option
def detect(as_json: bool, **options: Any) -> None:
    """Find and label the actions in videos, from a few examples or with a trained detector.

    \b
    Example:
      tats stad detect new.mp4 --examples my_actions --output tubes.csv --render seen.mp4
    """
    from tats.stad import detect

    found = detect(**options, progress=True)
    show(found, as_json, text.detections)
    if found.failed:
        sys.exit(1)


@stad.command()
@click.argument("detections", metavar="DETECTIONS.csv")
@click.option(
    "--truth", required=True, metavar="FILE", help="An ACT pickle, pyannot.pkl, a table, CVAT's XML or AVA's CSV."
)
@click.option("--split", default="1", help="Whose test videos to score, counted from 1; or val, in a CSV.")
@click.option("--root", metavar="DIR", help="The videos, where only one of the two files is AVA's.")
@json_option
def score(as_json: bool, **options: Any) -> None:
    """Frame-mAP and video-mAP of detections, as given, by the ACT protocol.

    The columns are video, frame (from 1), label, tube, score, x1, y1, x2, y2 (pixels).

    \b
    Example:
      tats stad score detections.csv --truth JHMDB-GT.pkl --split 1
    """
    from tats.stad import score

    show_scores(score(**options), as_json)


COMMANDS = (stad,)

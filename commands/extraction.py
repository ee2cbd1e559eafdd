"""`tats extract`."""

from typing import Any

import click

from tats.commands.options import (
    extraction_options,
    finish_extraction,
)


@click.command()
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


COMMANDS = (extract,)

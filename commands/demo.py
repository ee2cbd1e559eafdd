"""`tats demo`."""

from typing import Any

import click

from tats.commands.options import (
    device_option,
    json_option,
    show,
)
from tats.commands.text import demo as text


@click.command()
@click.argument("folder", default="demo-output")
@device_option
@json_option
def demo(as_json: bool, **options: Any) -> None:
    """Generate videos in FOLDER, then label, find events, detect, train and evaluate.

    \b
    Example:
      tats demo
    """
    from tats.demo import run_demo

    show(run_demo(**options, progress=True), as_json, text.demo)


COMMANDS = (demo,)

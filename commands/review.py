"""The command that serves the review page."""

import os
from contextlib import suppress
from typing import Any

import click

from tats.commands.options import device_option, json_option, show
from tats.commands.recognition import backbone_option, examples_options
from tats.commands.text.stores import serving


@click.command()
@click.argument("recordings", metavar="RECORDING...", nargs=-1, required=True)
@examples_options
@click.option("--keep", metavar="DIR", show_default="NAME.review beside the marks", help="Where changes are saved.")
@click.option("--port", default=0, show_default="any free one", help="On this computer only.")
@backbone_option
@device_option
@json_option
def review(as_json: bool, **options: Any) -> None:
    """Mark events in the browser, see what that suggests, and correct it. The marks' file need not exist.

    \b
    Example:
      tats review day.mp4 --examples marks.csv
    """
    # Before numpy loads. Its threads spin while extraction has the cores, which makes a refresh several times slower.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    from tats.viewer.review import review_server

    with review_server(**options, progress=True) as server, suppress(KeyboardInterrupt):
        facts = {"url": server.url(), "port": server.server_port, "marks": str(server.review.table)}
        show(facts, as_json, lambda facts: f"Every change is saved at once, in {facts['marks']}\n{serving(facts)}")
        server.serve_forever()


COMMANDS = (review,)

"""`tats inspect-store`."""

import dataclasses
import sys
from contextlib import suppress
from typing import Any

import click

from tats.commands.options import (
    features_option,
    json_option,
    overwrite_option,
    show,
    trained_run_option,
)
from tats.commands.text import stores as text
from tats.commands.text.lines import written
from tats.errors import TatsError


@click.command("inspect-store")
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
            show({"url": server.url(clip_id), "port": server.server_port}, as_json, text.serving)
            server.serve_forever()
        return
    if html or render:
        from tats.viewer import render_clip, write_page

        view |= {"overwrite": overwrite}
        files = [str(render_clip(store, clip_id, render, features=features, **view))] if render else []
        if html:
            files.append(
                str(write_page(store, html, ids=clip_id, sample=sample, features=features, **view, progress=True))
            )
        show(summarise_store(store, features) | {"written": files}, as_json, written)
        return
    if verify or repair:
        found = verify_store(store, repair=repair, progress=True)
        checks = {"ok": found.ok, "repaired": repair, **dataclasses.asdict(found)}
        show(checks | (summarise_store(store, features) if found.ok else {}), as_json, text.verification)
        sys.exit(0 if found.ok or repair else 1)
    if clip_id:
        show(summarise_clip(open_store(store, features)[clip_id]), as_json, text.clip)
    else:
        show(summarise_store(store, features), as_json, text.store)


COMMANDS = (inspect_store,)

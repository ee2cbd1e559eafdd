"""The browser for a whole store."""

from collections.abc import Sequence
from typing import Any

from tats.runtime.durable import Location
from tats.viewer.browser.answers import PARTS, Browser
from tats.viewer.browser.page import front_end
from tats.viewer.web.server import NotFound, Request, Routes, Server


def make_server(
    store: Location | None = None,
    *,
    port: int = 0,
    features: Sequence[str] = (),
    run: Location | None = None,
    root: Location | None = None,
) -> Server:
    """Listens at `.url()` once `.serve_forever()` is called. Port 0 is any free one."""
    browser = Browser(store, features, run, root)

    def part(request: Request) -> Any:
        name, number = request.groups
        if int(number) >= len(browser.store):
            raise NotFound
        return browser.part(name, int(number))

    routes: Routes = {
        "listing": lambda _: browser.listing(),
        "doubts": lambda _: {"figures": browser.doubts},
        rf"({'|'.join(PARTS)})/([0-9]{{1,9}})": part,
    }
    return Server(front_end(), routes, port=port)

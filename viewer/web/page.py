"""Assembles a page as one file that loads nothing from the network. Files are named by their path below viewer/."""

import base64
import json
import posixpath
import re
import secrets
from collections.abc import Sequence
from html import escape
from importlib.resources import files
from typing import Any

_NO_NETWORK = "default-src 'none'; base-uri 'none'; form-action 'none'; img-src data:; style-src 'unsafe-inline'"
_OWN_SERVER = "default-src 'none'; base-uri 'none'; form-action 'none'; style-src 'unsafe-inline'; " + (
    "img-src 'self' data: blob:; connect-src 'self'"
)
_IMPORT = re.compile(r'(?<=from ")\.{1,2}/[\w./-]+\.js(?=";)')


def asset(name: str) -> str:
    return files("tats.viewer").joinpath(name).read_text(encoding="utf-8")


def assemble(
    body: str, *, title: str = "tats", styles: Sequence[str] = (), script: str | None = None, answers: Any = None
) -> bytes:
    """`body` is HTML. `script` is an ES module, and comes with all that it imports; nothing else may run.

    A script asks its server, unless the page holds its `answers`.
    """
    policy, scripts = _OWN_SERVER if script and answers is None else _NO_NETWORK, ""
    if script:
        nonce = secrets.token_hex(16)  # A module's imports inherit it.
        policy += f"; script-src 'nonce-{nonce}'"
        scripts = (
            f'<script id="answers" type="application/json">{_inert(answers)}</script>\n'
            f'<script type="importmap" nonce="{nonce}">{_inert({"imports": _modules(script)})}</script>\n'
            f'<script type="module" nonce="{nonce}">import "{script}";</script>\n'
        )
    return (
        '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width">\n'
        f'<meta http-equiv="Content-Security-Policy" content="{policy}">\n<link rel="icon" href="data:,">\n'
        f"<title>{escape(title)}</title>\n<style>{''.join(map(asset, ['web/style.css', *styles]))}</style>\n"
        f"{body}\n{scripts}</html>\n"
    ).encode(errors="replace")


def _inert(data: Any) -> str:
    """JSON that cannot end its element."""
    return json.dumps(data, separators=(",", ":")).replace("<", "\\u003c")


def _modules(entry: str) -> dict[str, str]:
    """The data URL of each module by its name. Such a URL has no folder, so relative imports become names."""
    addresses, waiting = {}, {entry}
    while waiting:
        name = waiting.pop()
        source = asset(name)
        for relative in _IMPORT.findall(source):
            imported = posixpath.normpath(posixpath.join(posixpath.dirname(name), relative))
            source = source.replace(f'from "{relative}";', f'from "{imported}";')
            waiting.add(imported)
        encoded = base64.b64encode(f"{source}//# sourceURL={name}".encode()).decode()
        addresses[name] = f"data:text/javascript;charset=utf-8;base64,{encoded}"
        waiting -= addresses.keys()
    return addresses

"""Serves the browser on loopback.

Other users of the machine can reach loopback, so every address starts with a secret. Other web sites can point a
name of theirs at it, so the Host header must be loopback's own.
"""

import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

from tats.durable import Location
from tats.errors import TatsError, require_range
from tats.viewer.browser import PARTS, Browser
from tats.viewer.page import front_end

_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""Any port: an SSH tunnel's near end may have another."""
_CLIP_PART = re.compile(rf"({'|'.join(PARTS)})/([0-9]{{1,9}})")


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, browser: Browser, port: int) -> None:
        super().__init__(("127.0.0.1", port), _Handler)
        self.browser, self.secret = browser, secrets.token_hex(12)

    def url(self, clip_id: str | None = None) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/" + (
            f"#{quote(clip_id, safe='')}" if clip_id else ""
        )

    def answer(self, name: str) -> bytes | None:
        if name == "listing":
            return json.dumps(self.browser.listing()).encode()
        if name == "statistics":
            return json.dumps(self.browser.statistics).encode()
        if (part := _CLIP_PART.fullmatch(name)) and int(part[2]) < len(self.browser.store):
            return json.dumps(self.browser.part(part[1], int(part[2]))).encode()
        return None


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        secret, slash, name = self.path.removeprefix("/").partition("/")
        ours = secrets.compare_digest(secret.encode(), self.server.secret.encode()) and slash
        if not (ours and _HOST.fullmatch(self.headers.get("Host", ""))):
            return self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the address that tats printed.")
        if not name:
            return self._send(HTTPStatus.OK, "text/html", front_end())
        try:
            body = self.server.answer(name)
        except TatsError as error:
            return self._send(HTTPStatus.INTERNAL_SERVER_ERROR, "text/plain", str(error).encode())
        if body is None:
            return self._send(HTTPStatus.NOT_FOUND, "text/plain", b"Not found.")
        self._send(HTTPStatus.OK, "application/json", body)

    def _send(self, status: HTTPStatus, kind: str, body: bytes) -> None:
        with suppress(ConnectionError):  # The user has moved on.
            self.send_response(status)
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
            self.send_header("X-Content-Type-Options", "nosniff")
            self.send_header("Cache-Control", "no-store")
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def make_server(
    store: Location | None = None,
    *,
    port: int = 0,
    features: Sequence[str] = (),
    run: Location | None = None,
    root: Location | None = None,
) -> Server:
    """Listens at `.url()` once `.serve_forever()` is called. Port 0 is any free one."""
    require_range("--port", port, 0, 65_535)
    browser = Browser(store, features, run, root)
    try:
        return Server(browser, port)
    except OSError as error:
        raise TatsError(f"Cannot listen on port {port}: {error.strerror}. Choose another --port, or none.") from error

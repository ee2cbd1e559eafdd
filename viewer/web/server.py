"""Serves a page and its answers on loopback.

Other users of the machine can reach loopback, so every address starts with a secret. Other web sites can point a
name of theirs at it, so the Host header must be loopback's own. Only the page itself may write, and only as JSON,
which no form can send.
"""

import json
import re
import secrets
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlencode

from tats.errors import TatsError, require_range

_HOST = re.compile(r"(127\.0\.0\.1|localhost)(:\d+)?")
"""Any port: an SSH tunnel's near end may have another."""
_MOST_POSTED_BYTES = 2**22
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


@dataclass(frozen=True)
class Request:
    groups: tuple[str, ...]
    """Of the route's pattern."""
    query: Mapping[str, str]
    body: Any = None
    """The JSON of a POST."""


class NotFound(Exception):
    """Raised by a route."""


Routes = Mapping[str, Callable[[Request], Any]]
"""From a pattern for the whole path after the secret. A route returns data for JSON; the message of a
TatsError is sent as text."""


class Server(ThreadingHTTPServer):
    """Answers at `.url()` once `.serve_forever()` is called. Port 0 is any free one."""

    request_queue_size = 64

    def __init__(self, page: bytes, get: Routes, post: Routes | None = None, *, port: int = 0) -> None:
        require_range("--port", port, 0, 65_535)
        try:
            super().__init__(("127.0.0.1", port), _Handler)
        except OSError as error:
            raise TatsError(
                f"Cannot listen on port {port}: {error.strerror}. Choose another --port, or none."
            ) from error
        self.get: Routes = {"": lambda _: page, **get}
        self.post, self.secret = post or {}, secrets.token_hex(12)

    def url(self, clip_id: str | None = None) -> str:
        view = f"#{urlencode({'clip': clip_id})}" if clip_id else ""
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/{view}"


class _Handler(BaseHTTPRequestHandler):
    server: Server

    def do_GET(self) -> None:
        if self._admitted():
            self._answer(self.server.get)

    def do_POST(self) -> None:
        if not self._admitted():
            return None
        own = f"http://{self.headers['Host']}"
        if self.headers.get("Origin", own) != own or self.headers.get("Sec-Fetch-Site", "same-origin") != "same-origin":
            return self._refuse(HTTPStatus.FORBIDDEN, "Only the page that tats serves may write.")
        if self.headers.get_content_type() != "application/json":
            return self._refuse(HTTPStatus.UNSUPPORTED_MEDIA_TYPE, "Send JSON.")
        try:
            length = int(self.headers.get("Content-Length", ""))
            if not 0 <= length <= _MOST_POSTED_BYTES:
                return self._refuse(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, "Too long.")
            body = json.loads(self.rfile.read(length))
        except ValueError:
            return self._refuse(HTTPStatus.BAD_REQUEST, "Send JSON.")
        self._answer(self.server.post, body)

    def _admitted(self) -> bool:
        secret, slash, _ = self.path.removeprefix("/").partition("/")
        ours = secrets.compare_digest(secret.encode(), self.server.secret.encode()) and slash
        if ours and _HOST.fullmatch(self.headers.get("Host", "")):
            return True
        self._refuse(HTTPStatus.FORBIDDEN, "Open the address that tats printed.")
        return False

    def _answer(self, routes: Routes, body: Any = None) -> None:
        name, _, query = self.path.removeprefix("/").partition("/")[2].partition("?")
        try:
            for pattern, route in routes.items():
                if match := re.fullmatch(pattern, name):
                    answer = route(Request(match.groups(), dict(parse_qsl(query)), body))
                    break
            else:
                raise NotFound
        except NotFound:
            return self._refuse(HTTPStatus.NOT_FOUND, "Not found.")
        except TatsError as error:
            return self._refuse(HTTPStatus.UNPROCESSABLE_ENTITY, str(error))
        except Exception:  # With no answer, the page would say that the server has stopped.
            self._refuse(HTTPStatus.INTERNAL_SERVER_ERROR, "tats failed to answer. Its terminal has the details.")
            raise
        if isinstance(answer, bytes):
            return self._send(HTTPStatus.OK, answer, "text/html; charset=utf-8")
        self._send(HTTPStatus.OK, json.dumps(answer).encode(), "application/json")

    def _refuse(self, status: HTTPStatus, reason: str) -> None:
        self._send(status, reason.encode(errors="replace"), "text/plain; charset=utf-8")

    def _send(self, status: HTTPStatus, body: bytes, media_type: str) -> None:
        with suppress(ConnectionError):  # The user has moved on.
            self.send_response(status)
            for name, value in (_HEADERS | {"Content-Type": media_type, "Content-Length": str(len(body))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass

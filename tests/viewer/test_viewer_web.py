"""What pages share: the server's protections, and the check of a layout."""

import http.client
import json
from urllib.parse import urlsplit

import pytest

from pages import serving, text_problems
from tats.errors import TatsError
from tats.viewer.web.server import Server

JSON = {"Content-Type": "application/json"}


@pytest.fixture
def site():
    def refuse(_):
        raise TatsError("No such class.")

    written = []
    get = {"film": lambda _: [1], "bad": refuse}
    post = {r"marks/(\d)": lambda request: written.append((request.groups, request.query, request.body))}
    with serving(Server(b"page", get, post)) as server:

        def fetch(name, body=None, base=urlsplit(server.url()).path, **headers):  # noqa: B008
            connection = http.client.HTTPConnection(*server.server_address)
            connection.request("GET" if body is None else "POST", base + name, body, headers)
            response = connection.getresponse()
            return response.status, response.read()

        assert server.server_address[0] == "127.0.0.1"
        yield fetch, written


def test_only_the_printed_address_is_answered(site):
    fetch, _ = site
    assert fetch("") == fetch("", Host="localhost:9") == (200, b"page")
    assert {fetch(name, base="/")[0] for name in ("", "film", "wrong/film")} == {403}
    assert {fetch("", Host=host)[0] for host in ("example.test", "127.0.0.1.example.test")} == {403}
    assert fetch("../film")[0] == fetch("marks/1")[0] == 404
    assert fetch("bad") == (422, b"No such class.")


def test_only_the_page_itself_can_write(site):
    fetch, written = site
    for headers in ({"Origin": "http://example.test"}, {"Origin": "null"}, {"Sec-Fetch-Site": "same-site"}):
        assert fetch("marks/1", "1", **JSON, **headers)[0] == 403
    assert fetch("marks/1", "1", base="/wrong/", **JSON)[0] == 403
    assert fetch("marks/1", "1", **{"Content-Type": "text/plain"})[0] == 415
    assert fetch("marks/1", "{", **JSON)[0] == 400
    assert not written
    assert fetch("marks/1?a=b", json.dumps([2]), **JSON, Host="localhost:9", Origin="http://localhost:9")[0] == 200
    assert written == [(("1",), {"a": "b"}, [2])]


def test_the_layout_check_finds_each_kind_of_problem(page):
    page.set_content(
        '<p style="width:30px;overflow:hidden;white-space:nowrap">shortened name</p>'
        '<p>under<span style="margin-left:-30px">over</span></p><p style="font-size:7px">small</p>'
        f'<p style="overflow:auto">{"scrolls" * 30}</p><p>{"wide" * 30}</p>'
    )
    assert set(text_problems(page)) == {
        "cut: shortened name",
        "overlap: under | over",
        "tiny: small",
        f"off the page: {'wide' * 10}",
        "the page scrolls sideways",
    }

"""The trajectory browser in Chromium, its server, pictures of a clip, and reports."""

import http.client
import json
import shutil
import signal
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
from PIL import Image

from clips import REPOSITORY, moving_square, tats, tats_json, write, write_classes
from detectors import find_squares, scene
from pages import serving
from tats.errors import TatsError
from tats.extract import extract
from tats.stad import extract_queries
from tats.store import open_store
from tats.train import train
from tats.viewer import make_server, render_clip, report_evaluation, write_page
from tats.viewer.browser.answers import Browser

HOSTILE = "<img src=x onerror=alert(1)>"
ODD_ID = f"{HOSTILE}/<!--<script> #1 & 50%+{{x}}.mp4"


@pytest.fixture(scope="module")
def shown(tmp_path_factory, backbone, detr):
    """Moving squares, a still clip, one with cuts, a failure, and names like HTML."""
    folder = tmp_path_factory.mktemp("viewer")
    videos = write_classes(folder / "videos", ["left", "up"], count=3)
    write(videos / ODD_ID, scene(0, [(10, 40, ["right"] * 16)], 16)[0])
    write(videos / "up/still.mp4", moving_square(1, (0, 0)))
    write(videos / "up/cuts.mp4", [moving_square(seed, (1, 0))[0] for seed in range(12)])
    (videos / "left/<b>.mp4").write_bytes(b"junk")
    with pytest.MonkeyPatch.context() as patch:
        find_squares(patch)
        extract_queries(videos, folder / "store", backbone=backbone, detector=detr, short_side=128)
    return folder


@pytest.fixture
def server(shown):
    with serving(make_server(shown / "store")) as running:
        yield running


def drawn(page):
    return page.evaluate("document.getElementById('canvas').toDataURL()")


@pytest.mark.parametrize("mode", ["file", "server"])
def test_filter_open_scrub_and_click(page, shown, server, tmp_path, mode):
    from playwright.sync_api import expect

    page.goto(server.url() if mode == "server" else write_page(shown / "store", tmp_path / "page").as_uri())
    cards = page.locator("#cards .card")
    expect(cards).to_have_count(10)
    for state, text in (("failed", "left/<b>.mp4"), ("still", "up/still.mp4"), ("hidden", "up/cuts.mp4")):
        page.select_option("#state", state)
        expect(cards.filter(has_text=text)).to_have_count(1)
        expect(cards.filter(has_text="left/0.mp4")).to_have_count(0)
    page.select_option("#state", "")
    page.fill("#search", "LEFT 1")
    expect(cards).to_have_count(1)
    page.fill("#search", "")
    page.select_option("#label", HOSTILE)
    expect(cards).to_have_text([ODD_ID + HOSTILE])

    cards.click()
    expect(page.locator("#name")).to_have_text(ODD_ID)
    expect(page.locator("#similar .card")).to_have_count(8)
    expect(page.locator("#notice")).to_have_text("")
    seen = {drawn(page)}
    page.fill("#scrubber", "21")
    expect(page.locator("#time")).to_contain_text("frame 15")
    page.locator("#scrubber").blur()
    for key in ("ArrowLeft", "ArrowLeft", "c", "c", "c", "t", "b"):
        seen.add(drawn(page))
        page.keyboard.press(key)
    assert len(seen | {drawn(page)}) == 9

    clip, box = open_store(shown / "store")[ODD_ID], page.locator("#canvas").bounding_box()
    point = int(Browser(shown / "store").insight().weights(clip).argmax())
    x, y = clip.paths[19, point] / clip.size * (box["width"], box["height"])
    page.mouse.click(box["x"] + x, box["y"] + y)
    expect(page.locator("#point-title")).to_contain_text(f"Point {point}, weight 1.0")
    expect(page.locator("#patches canvas")).to_have_count(8)
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(cards).to_be_visible()


def test_paging_and_a_store_whose_videos_are_gone(page, tmp_path, few, backbone):
    from playwright.sync_api import expect

    rows = "".join(f"left/0.mp4,left,{number / 100},0.9\n" for number in range(1, 51))
    (few / "list.csv").write_text("path,label,start,end\n" + rows)
    extract(few / "list.csv", tmp_path / "s", backbone=backbone, frames=2, grid=4)
    few.rename(tmp_path / "moved")
    assert Browser(tmp_path / "s", root=tmp_path / "moved").part("frames", 0)
    page.goto(write_page(tmp_path / "s", tmp_path / "p.html", sample=50).as_uri())
    page.click("#next-page")
    expect(page.locator("#cards .card")).to_have_count(2)
    page.locator("#cards .card").first.click()
    expect(page.locator("#notice")).to_contain_text("tokens stand in")


def fetch(server, path, host=None, method="GET"):
    connection = http.client.HTTPConnection("127.0.0.1", server.server_port)
    connection.request(method, path, headers={"Host": host} if host else {})
    response = connection.getresponse()
    return response.status, response.read()


def test_the_server_answers_only_its_own_questions(server):
    base = urlsplit(server.url()).path
    assert server.server_address[0] == "127.0.0.1"
    assert fetch(server, f"{base}clip/0")[0] == fetch(server, base, host="localhost:9")[0] == 200
    for path in ("/", "/listing", "/wrong/listing", base[:-1]):
        assert fetch(server, path)[0] == 403
    for host in ("example.test", "127.0.0.1.example.test", f"example.test:{server.server_port}"):
        assert fetch(server, f"{base}listing", host)[0] == 403
    for name in ("../tats-store.json", "tats-store.json", "frames/../../x", "frames/-1", "frames/9", "frames/%2e%2e"):
        assert fetch(server, base + name) == (404, b"Not found.")
    assert fetch(server, f"{base}listing", method="POST")[0] == 415


def test_another_file_at_a_videos_path_is_never_shown(few, tmp_path, backbone):
    extract(few / "left/0.mp4", tmp_path / "s", backbone=backbone)
    assert len(Browser(tmp_path / "s").part("frames", 0)) == 22
    shutil.copy(few / "right/0.mp4", few / "left/0.mp4")
    assert Browser(tmp_path / "s").part("frames", 0) is None


def test_serve_prints_its_address_and_stops_on_ctrl_c(store):
    command = [sys.executable, REPOSITORY / "cli.py", "inspect-store", store, "--serve", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        address = urlsplit(json.loads(process.stdout.readline())["url"])
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", address.path + "listing")
        assert json.load(connection.getresponse())["total"] == 24
        process.send_signal(signal.SIGTERM)
    assert process.returncode == 0


def test_boxes_keep_their_identity_while_queries_change_places(shown):
    browser = Browser(shown / "store")
    steps = browser.insight().boxes(browser.store[ODD_ID])
    assert len({box[0] for step in steps for box in step}) == 1 and steps[-1][0][2] > steps[0][0][2] + 0.2


def test_trails_sit_on_what_moves_in_a_rotated_video(tmp_path, backbone):
    frames, corners = scene(0, [(10, 10, ["down"] * 12)], 12)
    grey = np.repeat(frames[:, :, :96].mean(axis=-1, keepdims=True).astype(np.uint8), 3, axis=-1)
    write(tmp_path / "v.mp4", np.ascontiguousarray(np.rot90(grey, -1, axes=(1, 2))), rotation=90)
    extract(tmp_path / "v.mp4", tmp_path / "s", backbone=backbone)
    last = list(av.open(str(render_clip(tmp_path / "s", "v.mp4", tmp_path / "o.mp4"))).decode())[-1].to_ndarray(
        format="rgb24"
    )
    y, x = np.nonzero(np.ptp(last, axis=-1) > 150)
    x1, y1, x2, y2 = 5 * corners[0, -1]
    assert last.shape == (640, 480, 3) and x1 < np.median(x) < x2 and y1 - 40 < np.median(y) < y2


def test_render_writes_sheets_and_gifs_and_never_over_a_video(store, videos, tmp_path):
    assert tats_json("inspect-store", store, "up/1.mp4", "--render", tmp_path / "a.png")["written"]
    assert Image.open(tmp_path / "a.png").size == (4 * 322, 2 * 322)
    assert Image.open(render_clip(store, "up/1.mp4", tmp_path / "a.GIF")).n_frames >= 12
    for file, message in ((videos / "up/0.mp4", "would be lost"), (tmp_path / "a.jpg", "ends in .png")):
        with pytest.raises(TatsError, match=message):
            render_clip(store, "up/1.mp4", file)
    assert "no clip 'nothing*'" in tats("inspect-store", store, "nothing*", "--html", tmp_path / "p", code=1).stderr


def test_render_never_writes_over_a_moved_video(store, videos, tmp_path):
    moved = shutil.copytree(videos, tmp_path / "moved")
    with pytest.raises(TatsError, match="would be lost"):
        render_clip(store, "up/1.mp4", moved / "up/0.mp4", root=moved)
    assert (moved / "up/0.mp4").read_bytes() == (videos / "up/0.mp4").read_bytes()


def test_a_released_store_can_be_browsed(tmp_path):
    zipfile.ZipFile(REPOSITORY / "tests/format_1.zip").extractall(tmp_path)
    (marker,) = tmp_path.rglob("tats-store.json")
    browser = Browser(marker.parent)
    assert all(0 < share <= 1 for share in browser.statistics["visibility"]) and browser.part("model", 0)["weights"]


def test_the_report_and_tensorboard(page, shown, tmp_path):
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    (tmp_path / "splits.csv").write_text("label,split\nleft,train\nup,train\n")
    run = tmp_path / "<i>run"
    train(shown / "store", run, splits=tmp_path / "splits.csv", episodes=4, tensorboard=True)
    assert [event.step for event in EventAccumulator(str(run / "tensorboard")).Reload().Scalars("loss")] == [1, 2, 3, 4]
    videos = shutil.copytree(shown / "videos", tmp_path / "videos")
    shutil.copytree(videos / "left", videos / HOSTILE, dirs_exist_ok=True)
    extract(videos, tmp_path / "s", backbone=open_store(shown / "store").tokens.origin["backbone"])
    result = report_evaluation(tmp_path / "r.html", tmp_path / "s", run, split="all", episodes=200)
    page.goto((tmp_path / "r.html").as_uri())
    text = page.inner_text("body")
    assert (
        f"{result.accuracy:.1f}%" in text
        and "no training" in text
        and "<i>run" in text
        and f"{HOSTILE} taken for" in text
    )
    assert page.locator("polyline").count() == 2 and page.locator(".mistakes img").count() > 0
    assert page.locator("img").count() == page.locator(".mistakes img").count()

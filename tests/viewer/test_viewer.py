"""The trajectory browser in Chromium, its server, and pictures of a clip."""

import base64
import http.client
import io
import json
import re
import shutil
import signal
import subprocess
import sys
import zipfile
from urllib.parse import urlsplit

import av
import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image
from playwright.sync_api import expect

from clips import REPOSITORY, moving_square, write, write_classes
from detectors import find_squares, scene
from pages import LONG_NAMES, PHONE, serving, text_problems
from tats.commands.inspection import inspect_store
from tats.errors import TatsError
from tats.extract import extract
from tats.pictures.footage import path_frames
from tats.stad import extract_queries
from tats.store import open_store
from tats.viewer import make_server, render_clip, write_page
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


@pytest.fixture(scope="module")
def server(shown):
    with serving(make_server(shown / "store")) as running:
        yield running


def drawn(page):
    return page.evaluate("document.getElementById('canvas').toDataURL()")


def pixels(page, canvas):
    """RGB, with what is not drawn as white."""
    address = page.eval_on_selector(canvas, "canvas => canvas.toDataURL()")
    rgba = np.asarray(Image.open(io.BytesIO(base64.b64decode(address.partition(",")[2]))))
    return np.where(rgba[..., 3:] == 255, rgba[..., :3], 255)


def press(page, key):
    return lambda: page.keyboard.press(key)


def first_point(page, shown, name, step):
    clip, box = open_store(shown / "store")[name], page.locator("#canvas").bounding_box()
    return dict(zip("xy", (clip.paths[step, 0] / clip.size * (box["width"], box["height"])).tolist(), strict=True))


@pytest.mark.parametrize("mode", ["file", "server"])
def test_filter_open_scrub_and_click(page, shown, server, tmp_path, mode):
    page.goto(server.url() if mode == "server" else write_page(shown / "store", tmp_path / "page").as_uri())
    cards = page.locator("#cards .card")
    expect(cards).to_have_count(10)
    assert not text_problems(page)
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


def test_doubtful_and_failed_clips_say_why_and_what_to_do(page, server):
    page.goto(server.url())
    said = {
        "up/still.mp4": r"Little motion: .* travel \d% .*under 10%.*still or small.*--grid",
        "up/cuts.mp4": r"Low visibility: .* \d+% .*under 70%.*Cuts.*one shot",
    }
    cards = page.locator("#cards .card")
    expect(cards.filter(has_text="left/<b>.mp4")).to_contain_text("run the same extraction again")
    expect(cards.filter(has_text="left/0.mp4").locator(".remark")).to_have_count(0)
    for name, words in said.items():
        expect(cards.filter(has_text=name)).to_contain_text(re.compile(words))
        cards.filter(has_text=name).click()
        expect(page.locator("#remarks")).to_contain_text(re.compile(words))
        page.keyboard.press("Escape")


def test_a_small_page_holds_doubtful_clips_and_no_dead_link(page, shown, tmp_path):
    page.goto(write_page(shown / "store", tmp_path / "four.html", sample=4).as_uri() + "#state=still")
    page.locator("#cards .card", has_text="up/still.mp4").click()
    expect(page.locator("#similar .card")).to_have_count(3)
    for place in range(3):
        similar = page.locator("#similar .card").nth(place)
        name = similar.get_attribute("data-clip")
        similar.click()
        expect(page.locator("#name")).to_have_text(name)
        page.go_back()
        expect(page.locator("#name")).to_have_text("up/still.mp4")
    page.goto(write_page(shown / "store", tmp_path / "one.html", sample=1).as_uri() + "#state=hidden")
    expect(page.locator("#count")).to_have_text("0 shown; 1 more in the store, which --serve shows")


def test_back_reload_and_esc_keep_the_view(page, shown, server):
    page.set_viewport_size(PHONE)
    page.goto(server.url())
    page.select_option("#label", "up")
    page.fill("#search", "mp4")
    first = page.locator("#cards .card").last
    first.scroll_into_view_if_needed()
    name, list_scroll = first.get_attribute("data-clip"), page.evaluate("scrollY")
    first.click()
    expect(page.locator("#similar .card")).to_have_count(8)
    page.fill("#scrubber", "20")
    page.click("#canvas", position=first_point(page, shown, name, 20))
    page.uncheck("#trails")
    page.select_option("#colour", "speed")
    chosen, similar = page.inner_text("#point-title"), page.locator("#similar .card").last
    similar.scroll_into_view_if_needed()
    scroll = page.evaluate("scrollY")
    assert scroll > 0 and list_scroll > 0 and chosen.startswith("Point")
    for away, back in ((similar.click, page.go_back), (similar.click, press(page, "Escape")), (page.reload, None)):
        away()
        if back:
            expect(page.locator("#name")).not_to_have_text(name)
            back()
        expect(page.locator("#name")).to_have_text(name)
        expect(similar).to_be_focused()
        expect(page.locator("#point-title")).to_have_text(chosen)
        assert (page.input_value("#scrubber"), page.input_value("#colour")) == ("20", "speed")
        assert not page.is_checked("#trails") and page.evaluate("scrollY") == scroll
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(first).to_be_focused()
    assert first.get_attribute("data-clip") == name and page.evaluate("scrollY") == list_scroll
    assert (page.input_value("#search"), page.input_value("#label")) == ("mp4", "up")


def test_a_stopped_server_leaves_nothing_under_the_next_name(page, shown):
    with serving(make_server(shown / "store")) as running:
        page.goto(running.url("left/0.mp4"))
        expect(page.locator("#similar .card")).to_have_count(8)
    page.keyboard.press("n")
    expect(page.locator("#problem")).to_contain_text("The server has stopped")
    assert page.inner_text("#player").split() == ["←", "List", "left/1.mp4", "‹", "›"]  # noqa: RUF001
    expect(page.locator("#canvas")).to_be_hidden()


def test_a_damaged_clip_costs_only_itself(page, shown, tmp_path, capsys):
    store = shutil.copytree(shown / "store", tmp_path / "s")
    opened = open_store(store)
    codes = opened["left/1.mp4"].codes.tobytes()[:64]
    (file,) = (file for file in store.rglob("*") if file.is_file() and codes in file.read_bytes())
    file.write_bytes(file.read_bytes().replace(codes, bytes(64)))
    browser = Browser(store)
    assert len(browser.part("similar", opened.ids.index("left/0.mp4"))) == 7
    page.goto(write_page(store, tmp_path / "p.html", ids="left/?.mp4").as_uri())
    assert "left/1.mp4" in capsys.readouterr().err
    expect(page.locator("#cards a.card")).to_have_count(2)
    expect(page.locator("#cards div.card")).to_contain_text(re.compile("left/1.mp4.*damaged.*--repair"))


def test_keys_belong_to_the_focused_control(page, server):
    page.goto(server.url("left/0.mp4"))
    expect(page.locator("#name")).to_have_text("left/0.mp4")
    expect(page.locator("#trails")).to_be_visible()
    page.locator("#trails").press(" ")
    assert not page.is_checked("#trails") and page.inner_text("#play") == "Play"
    page.locator("#next-clip").press(" ")
    expect(page.locator("#name")).to_have_text("left/1.mp4")
    assert page.inner_text("#play") == "Play"
    page.keyboard.press(" ")
    expect(page.locator("#play")).to_have_text("Pause")


def test_marks_show_on_a_white_sky_and_a_rotated_persons_box_is_on_them(page, tmp_path, backbone, detr, monkeypatch):
    frames, corners = scene(0, [(10, 10, ["down"] * 33)], 33)
    sky = np.full_like(frames[:, :, :96], 255)
    for frame, (x1, y1, x2, y2) in enumerate(corners[0]):
        sky[frame, y1 : y2 + 1, x1 : x2 + 1] = frames[frame, y1 : y2 + 1, x1 : x2 + 1]
    write(tmp_path / "v/turned.mp4", np.ascontiguousarray(np.rot90(sky, -1, axes=(1, 2))), rotation=90)
    write(tmp_path / "v/empty.mp4", np.full_like(sky[:8], 255))
    find_squares(monkeypatch)
    extract_queries(tmp_path / "v", tmp_path / "s", backbone=backbone, detector=detr, short_side=96, every=8, grid=4)
    browser = Browser(tmp_path / "s")
    clip = browser.store["turned.mp4"]
    rows = np.array(browser.people(clip))[:, 0]
    true_centres = (corners[0, path_frames(clip), :2] + corners[0, path_frames(clip), 2:] + 1) / 2 + 2.25
    assert clip.size == (96, 128)
    assert np.abs(rows[:, 2:4] * clip.size - true_centres).max() < 2  # The nearest key frame's is up to 8 pixels off.

    address = write_page(tmp_path / "s", tmp_path / "p.html").as_uri()
    page.goto(f"{address}#clip=empty.mp4&point=0")
    expect(page.locator("#people")).to_have_text("DETR found no person in this clip.")
    expect(page.locator("#notice")).to_have_text("")
    assert all((pixels(page, canvas).max(axis=-1) < 60).any() for canvas in ("#canvas", "#patches canvas"))
    assert page.inner_text("#legend span") == page.inner_text("#patches figcaption").split("\n")[0] == "frame 0"

    page.set_viewport_size(PHONE)
    page.goto(f"{address}#clip=turned.mp4&step=21&points=picked&trails=false")
    expect(page.locator("#facts")).to_contain_text("96 x 128")
    expect(page.locator("#similar .card")).to_have_count(1)
    expect(page.locator("#notice")).to_have_text("")
    picture = pixels(page, "#canvas")
    y, x = np.nonzero(picture.max(axis=-1) < 10)
    edges = np.array([x.min(), x.max(), y.max()]) * 128 / len(picture)
    assert np.abs(edges - corners[0, -1, [0, 2, 3]] - 2.5).max() < 3
    font = "c => parseFloat(c.getContext('2d').font) * c.clientWidth / c.width"
    assert page.eval_on_selector("#canvas", font) > 11


def test_a_hundred_long_names_fit_a_phone_and_the_page_is_kept(page, tmp_path, few, backbone):
    rows = "".join(f"left/0.mp4,{label},{number / 200},0.9\n" for number, label in enumerate(LONG_NAMES, 1))
    (few / "list.csv").write_text("path,label,start,end\n" + rows)
    extract(few / "list.csv", tmp_path / LONG_NAMES[1], backbone=backbone, frames=2, grid=4)
    with serving(make_server(tmp_path / LONG_NAMES[1])) as running:
        page.goto(running.url() + "#page=2")
        expect(page.locator("#cards .card")).to_have_count(48)
        assert not text_problems(page)
        page.click("#next-page")
        page.reload()
        expect(page.locator("#cards .card")).to_have_count(4)
        page.goto(page.locator("#cards .card").first.evaluate("card => card.href") + "&point=1")
        expect(page.locator("#similar .card")).to_have_count(8)
        assert not text_problems(page)
        for key in ("p", "Escape"):  # To the last clip of the page before.
            page.keyboard.press(key)
        expect(page.locator("#cards .card").nth(47)).to_be_focused()
        expect(page.locator("#cards .card").nth(47)).to_be_in_viewport()


def test_moved_videos_are_named_and_root_finds_them(page, tmp_path, few, backbone, capsys):
    extract(few / "left", tmp_path / "s", backbone=backbone, frames=2, grid=4)
    few.rename(tmp_path / "moved")
    page.goto(write_page(tmp_path / "s", tmp_path / "p.html").as_uri() + "#clip=0.mp4")
    assert re.search("2 of 2 clips .* --root", capsys.readouterr().err)
    expect(page.locator("#notice")).to_contain_text("tokens stand in")
    for root in ("moved", "moved/left"):
        write_page(tmp_path / "s", tmp_path / "p.html", root=tmp_path / root)
        assert not capsys.readouterr().err
    with pytest.raises(TatsError, match="typo, which is not a folder"):
        write_page(tmp_path / "s", tmp_path / "p.html", root=tmp_path / "typo")


def test_the_server_names_clips_by_number_only(server):
    address = urlsplit(server.url())
    for name, status in (("clip/0", 200), ("../tats-store.json", 404), ("frames/-1", 404), ("frames/99", 404)):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", address.path + name)
        assert connection.getresponse().status == status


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
    steps = browser.people(browser.store[ODD_ID])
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
    command = CliRunner().invoke(inspect_store, [str(store), "up/1.mp4", "--render", str(tmp_path / "a.png"), "--json"])
    assert json.loads(command.stdout)["written"]
    assert Image.open(tmp_path / "a.png").size == (4 * 322, 2 * 322)
    assert Image.open(render_clip(store, "up/1.mp4", tmp_path / "a.GIF")).n_frames >= 12
    for file, message in ((videos / "up/0.mp4", "would be lost"), (tmp_path / "a.jpg", "ends in .png")):
        with pytest.raises(TatsError, match=message):
            render_clip(store, "up/1.mp4", file)
    with pytest.raises(TatsError, match="no clip 'nothing"):
        write_page(store, tmp_path / "p", ids="nothing*")


def test_render_never_writes_over_a_moved_video(store, videos, tmp_path):
    moved = shutil.copytree(videos, tmp_path / "moved")
    with pytest.raises(TatsError, match="would be lost"):
        render_clip(store, "up/1.mp4", moved / "up/0.mp4", root=moved)
    assert (moved / "up/0.mp4").read_bytes() == (videos / "up/0.mp4").read_bytes()


def test_a_released_store_can_be_browsed(tmp_path):
    zipfile.ZipFile(REPOSITORY / "tests/format_1.zip").extractall(tmp_path)
    (marker,) = tmp_path.rglob("tats-store.json")
    browser = Browser(marker.parent)
    assert browser.doubts.keys() == {"still", "hidden"} and browser.part("model", 0)["weights"]

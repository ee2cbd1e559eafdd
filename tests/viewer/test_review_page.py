"""The review page in Chromium, from a raw recording to an exported table."""

import csv
import json
import subprocess
import sys
from contextlib import ExitStack

import pytest

from clips import write
from pages import serving, text_problems
from recordings import FPS, acted
from tats.viewer.review import review_server
from tats.viewer.review.exports import KINDS

expect = pytest.importorskip("playwright.sync_api").expect
SCRIPT = [(None, 1), ("sway", 3), (None, 2), ("bounce", 2), (None, 2), ("sway", 3), (None, 2), ("bounce", 2), (None, 1)]
SECONDS, SLOW = 18, 90_000


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write(tmp_path_factory.mktemp("raw") / "day.mp4", acted(SCRIPT, seed=11)[0], FPS)


@pytest.fixture
def restart(page, video, tmp_path, backbone):
    """Kills the command if it is running, runs it, and opens the address that it prints."""
    command = [sys.executable, "-m", "tats.cli", "review", video, "--examples", "marks.csv", "--backbone", backbone]
    with ExitStack() as running:

        def run():
            running.close()
            if page.url != "about:blank":
                expect(page.locator("#problem")).to_contain_text("has stopped", timeout=SLOW)
            process = running.enter_context(
                subprocess.Popen([*command, "--json"], cwd=tmp_path, stdout=subprocess.PIPE)
            )
            running.callback(process.kill)
            page.goto(json.loads(process.stdout.readline())["url"])
            expect(page.locator("#time")).to_contain_text("/ 0:18")

        yield run


def settled(page, *counts):
    """Once each class has so many marks, and the suggestions follow from them."""
    expect(page.locator("#classes .quiet")).to_have_text([str(count) for count in counts])
    expect(page.locator("#status")).to_have_text("Saved", timeout=SLOW)


def exported(page, export):
    with page.expect_download() as download:
        export()
    with open(download.value.path()) as file:
        return [
            (row["label"], round(float(row["start"])), round(float(row["end"])), row["status"])
            for row in csv.DictReader(file)
        ]


def test_by_keyboard_alone(page, restart, tmp_path):
    def press(keys):
        for key in keys.split():
            page.keyboard.press(key)

    title = page.locator("#choice-title")
    restart()
    press("c s w a y Enter l i l l l 1 l l i l l o c")
    page.keyboard.type("bounce\n")
    settled(page, 1, 1)
    press("ArrowRight")
    page.wait_for_url("**at=8.083*")
    page.reload()
    expect(page.locator("#picture")).to_have_attribute("data-seconds", str(97 / FPS))
    press("ArrowDown")
    expect(title).to_have_text("Suggested: sway")
    press("x")
    expect(title).to_have_text("Checked: None of these")
    restart()
    press("u")
    expect(title).to_have_text("Suggested: sway", timeout=SLOW)
    press("a")
    settled(page, 2, 1)
    press("n")
    expect(title).to_contain_text("Is this ")
    press("x Escape u")
    expect(page.locator("#redo")).to_be_enabled()
    assert exported(page, lambda: press("e")) == [
        ("sway", 1, 4, "checked"),
        ("bounce", 6, 8, "checked"),
        ("sway", 10, 13, "checked"),
        ("bounce", 15, 17, "suggested"),
    ]
    assert not (tmp_path / "marks.csv").exists()


def test_by_mouse(page, restart):
    def drag(lane, *seconds):
        box = page.locator("#timeline").bounding_box()
        for place, at in enumerate(seconds):
            page.mouse.move(box["x"] + box["width"] * at / SECONDS, box["y"] + {"checked": 42, "suggested": 78}[lane])
            if not place:
                page.mouse.down()
        page.mouse.up()

    title = page.locator("#choice-title")
    restart()
    for name in ("sway", "bounce"):
        page.fill("#class-name", name)
        page.click("#add-class")
        expect(page.locator("#classes")).to_contain_text(name)
    drag("checked", 1, 3)
    page.click("#classes >> text=sway")
    settled(page, 1, 0)
    drag("checked", 3, 4)  # Its edge.
    expect(page.locator("#choice-facts")).to_have_text("0:01.0 to 0:04.0")
    drag("checked", 8, 6)
    page.click("#classes >> text=bounce")
    settled(page, 1, 1)
    page.reload()
    settled(page, 1, 1)
    drag("suggested", 11.5)
    expect(title).to_have_text("Suggested: sway")
    page.click("#accept")
    settled(page, 2, 1)
    restart()
    settled(page, 2, 1)
    drag("suggested", 16)
    page.click("#reject")
    expect(title).to_have_text("Checked: None of these")
    page.click("#undo")
    expect(title).to_have_text("Suggested: bounce")
    drag("suggested", 16)
    page.click("#classes >> text=sway")
    settled(page, 3, 1)
    page.uncheck("#with-suggested")
    assert exported(page, lambda: page.click("#export")) == [
        (*event, "checked") for event in [("sway", 1, 4), ("bounce", 6, 8), ("sway", 10, 13), ("sway", 15, 17)]
    ]


def test_many_long_names_stay_text_and_fit_and_a_second_tab_follows(page, chromium, video, tmp_path, backbone):
    names = [
        "<img src=x onerror=alert(1)>" + "W" * 60,
        *(f"class {number} " + "long " * (number % 9) for number in range(99)),
    ]
    (tmp_path / "marks.csv").write_text(f"path,label,start,end\n{video},{names[0]},1,4\n")
    with serving(review_server(video, tmp_path / "marks.csv", classes=names, backbone=backbone)) as server:
        page.goto(f"{server.url()}#at=2")
        settled(page, 1, *[0] * 99)
        expect(page.locator("#choice-title")).to_have_text(f"Checked: {names[0]}")
        assert page.locator("#kind option").evaluate_all("all => all.map((one) => one.value).sort()") == sorted(
            [*KINDS, "recognizer"]
        )
        page.click("summary")
        assert text_problems(page) == text_problems(page, {"width": 1280, "height": 720}) == []

        with chromium.new_page() as other:
            other.goto(f"{server.url()}#at=2")
            other.click("#remove")
            settled(page, *[0] * 100)
            forged = other.request.post(
                f"{server.url()}undo/0", data={}, headers={"Origin": "http://elsewhere.invalid"}
            )
            assert forged.status == 403 and not server.review.marks

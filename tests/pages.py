"""Chromium for tests of pages, and a check of their layout. conftest.py offers the fixtures."""

import os
import shutil
import threading
from contextlib import contextmanager

import pytest

PHONE = {"width": 360, "height": 740}
LONG_NAMES = [
    [f"Pretending to put something behind something but it falls {n}", f"{'unbroken' * 7}{n}", f"قفز طويل {n}"][n % 3]
    for n in range(100)
]

# Each line of each text is a box, less what a scrolling ancestor hides, since a user can scroll to that.
_FIND_PROBLEMS = """(leastPixels) => {
  const [problems, boxes, SLACK] = [[], [], 1.5];
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  const wide = document.documentElement.clientWidth;
  if (document.documentElement.scrollWidth > wide) problems.push("the page scrolls sideways");
  for (let node; (node = walker.nextNode()); ) {
    const [text, parent, range] = [node.data.trim().slice(0, 40), node.parentElement, new Range()];
    if (!text || parent.matches("option, textarea, details:not([open])")) continue;
    if (!parent.checkVisibility({ visibilityProperty: true })) continue;
    const scale = parent.getScreenCTM ? Math.hypot(parent.getScreenCTM().a, parent.getScreenCTM().b) : 1;
    if (scale * parseFloat(getComputedStyle(parent).fontSize) < leastPixels) problems.push(`tiny: ${text}`);
    range.selectNodeContents(node);
    for (const line of range.getClientRects()) {
      const box = { node, text, x: [line.left, line.right], y: [line.top, line.bottom] };
      const scrolls = {};
      for (let above = parent; above !== document.body; above = above.parentElement) {
        const [style, edge] = [getComputedStyle(above), above.getBoundingClientRect()];
        const axes = [["x", style.overflowX, edge.left, edge.right], ["y", style.overflowY, edge.top, edge.bottom]];
        for (const [axis, overflow, low, high] of axes) {
          const outside = box[axis][0] < low - SLACK || box[axis][1] > high + SLACK;
          const framed = axis === "x" && above.matches("button, td, th");
          if (overflow === "auto" || overflow === "scroll") {
            box[axis] = [Math.max(box[axis][0], low), Math.min(box[axis][1], high)];
            scrolls[axis] = true;
          } else if ((overflow !== "visible" || framed) && outside && !scrolls[axis]) problems.push(`cut: ${text}`);
        }
      }
      if (box.x[1] - box.x[0] < 1 || box.y[1] - box.y[0] < 1) continue;
      if (box.x[0] < -SLACK || box.x[1] > wide + SLACK) problems.push(`off the page: ${text}`);
      boxes.push(box);
    }
  }
  for (const shape of document.querySelectorAll("img, canvas, video, input, select, meter, progress")) {
    const { left, right, top, bottom, width } = shape.getBoundingClientRect();
    if (!width || !shape.checkVisibility()) continue;
    boxes.push({ node: shape, text: `<${shape.localName}>`, x: [left, right], y: [top, bottom], shape: true });
  }
  boxes.sort((one, other) => one.y[0] - other.y[0]);
  const shared = (one, other) => Math.min(one[1], other[1]) - Math.max(one[0], other[0]);
  boxes.forEach((one, place) => {
    for (let next = place + 1; next < boxes.length && boxes[next].y[0] < one.y[1]; next++) {
      const other = boxes[next];
      if (one.node === other.node || (one.shape && other.shape)) continue;
      const laidOver = [one, other].some(({ node }) => node.parentElement.closest("[data-overlay]"));
      if (laidOver && (one.shape || other.shape)) continue;
      if (shared(one.x, other.x) > 2 * SLACK && shared(one.y, other.y) > 2 * SLACK) {
        problems.push(`overlap: ${one.text} | ${other.text}`);
      }
    }
  });
  return [...new Set(problems)];
}"""


def text_problems(page, viewport=PHONE, least_pixels=10):
    """Text that is cut, tiny, off the page, or over other text, a picture or a control. Text in a canvas is not seen.

    Text that is meant to lie on a picture goes inside an element with `data-overlay`.
    """
    page.set_viewport_size(viewport)
    page.evaluate("new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))")
    return page.evaluate(_FIND_PROBLEMS, least_pixels)


@contextmanager
def serving(server):
    with server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture(scope="module")
def chromium():
    from playwright.sync_api import sync_playwright

    program = os.environ.get("TATS_CHROMIUM") or shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        (pytest.fail if os.environ.get("TATS_REQUIRE_BROWSER") else pytest.skip)("no chromium on the PATH")
    with sync_playwright() as playwright:
        offline = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
        yield playwright.chromium.launch(executable_path=program, args=offline)


@pytest.fixture
def page(chromium):
    """Fails its test on a script error, a dialog or a request to the network."""
    opened, problems = chromium.new_page(), []

    def logged(message):
        if message.type == "error" and not message.text.startswith("Failed to load resource"):
            problems.append(message.text)

    def requested(request):
        if not request.url.startswith(("file:", "data:", "blob:", "http://127.0.0.1")):
            problems.append(request.url)

    opened.on("console", logged)
    opened.on("request", requested)
    opened.on("pageerror", lambda error: problems.append(error))
    opened.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    yield opened
    opened.close()
    assert not problems

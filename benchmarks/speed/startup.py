"""How soon the short commands, and the browser, answer."""

import shutil
import subprocess
import sys
import time
from pathlib import Path

from benchmarks.data.samples import Figures, command_cost, stand_in_store
from tats.demo.figures import generate_videos
from tats.store import Store

_REPEATS = 3


def startup_speed(real: Store, scratch: Path, backbone: str) -> Figures:
    """The best of a few tries. Extracting one clip stands for loading the model and that clip's work."""
    large, examples = stand_in_store(real, scratch / "70000", 70_000), scratch / "examples"
    generate_videos(examples, clips_per_class=1)
    video = real.fact(real.ids[0], "path")
    predicting = ("predict", video, "--examples", examples, "--backbone", backbone)
    command_cost(*predicting, cache=scratch / "cache")
    predict, one_clip = [], []
    for number in range(_REPEATS):
        predict.append(command_cost(*predicting, cache=scratch / "cache").seconds)
        one_clip.append(
            command_cost("extract", video, "--store", scratch / f"one-{number}", "--backbone", backbone).seconds
        )
    return {
        "--help, seconds": min(command_cost("--help").seconds for _ in range(_REPEATS)),
        "inspect-store on 70,000 clips, seconds": min(
            command_cost("inspect-store", large).seconds for _ in range(_REPEATS)
        ),
        "a second predict with 14 examples, seconds": min(predict),
        "the same over extracting that one clip": min(predict) / min(one_clip),
        **(_browser_speed(large, chromium) if (chromium := shutil.which("chromium")) else {}),
    }


def _browser_speed(store: Path, chromium: str) -> Figures:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=["--disable-background-networking"])
        page = browser.new_page(bypass_csp=True)  # The page's policy would stop the waiting below.
        started, command = (
            time.perf_counter(),
            [sys.executable, "-m", "tats.cli", "inspect-store", str(store), "--serve"],
        )
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
            try:
                assert server.stdout
                page.goto(server.stdout.readline().split()[1])
                page.wait_for_function("document.querySelector('.card img')?.naturalWidth")
                listed = time.perf_counter()
                page.evaluate("document.querySelectorAll('a.card')[5].click()")
                page.wait_for_function(
                    "document.getElementById('time').innerText && !document.getElementById('notice').innerText"
                )
                opened = time.perf_counter()
                page.wait_for_selector("#similar .card")
            finally:
                server.terminate()
    return {
        "--serve on 70,000 clips: the first page, seconds from the command": listed - started,
        "then a clip with its frames": opened - listed,
        "and, the first time, its weights and similar clips": time.perf_counter() - opened,
    }

"""The front end as one file: for a server, or with some clips inside it to open from disk."""

import base64
import hashlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from tats.durable import Location
from tats.errors import require_range
from tats.outputs import claim_output
from tats.progress import progress_bar
from tats.store import Store
from tats.store.reader import unknown_clip
from tats.viewer.browser import PARTS, Browser

MOST_CLIPS = 500
"""About 200 MB, beyond which browsers struggle."""
NO_NETWORK = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_SUFFIXES = (".html", ".htm")
_SCRIPTS = ("data.js", "list.js", "drawing.js", "player.js", "main.js")


def asset(name: str) -> str:
    return files("tats.viewer").joinpath(name).read_text(encoding="utf-8")


def front_end(answers: Mapping[str, Any] | None = None) -> bytes:
    """The policy lets only our own script run, and lets it reach nothing but the page's server."""
    script = "\n".join(['"use strict";', *map(asset, _SCRIPTS)])
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    policy = f"{NO_NETWORK}; connect-src 'self'; script-src 'sha256-{digest}'"
    data = json.dumps(answers, separators=(",", ":")).replace("<", "\\u003c")
    return asset("index.html").format(policy=policy, style=asset("style.css"), data=data, script=script).encode()


def write_page(
    store: Location | None,
    path: Location,
    *,
    ids: str | None = None,
    sample: int = 40,
    features: Sequence[str] = (),
    run: Location | None = None,
    root: Location | None = None,
    overwrite: bool = False,
    progress: bool = False,
) -> Path:
    """`path` is an .html file, or a folder for index.html. `ids` is a clip's id, or a pattern with * and ?.

    The page is made to be passed on, so it holds nothing of any other clip.
    """
    require_range("--sample", sample, 1, MOST_CLIPS)
    file = Path(path) if Path(path).suffix.lower() in _SUFFIXES else Path(path, "index.html")
    output = claim_output("--html", file, _SUFFIXES, overwrite=overwrite)
    browser = Browser(store, features, run, root)
    numbers = _sample(browser.store, ids, sample)
    failed = [name for name in browser.store.failed if ids not in browser.store and fnmatchcase(name, ids or "*")]
    answers: dict[str, Any] = {
        "listing": browser.listing(numbers, failed),
        "statistics": {
            name: np.round(values, 3).tolist() for name, values in browser.store.track_statistics(numbers).items()
        },
    }
    with progress_bar(len(numbers), "Drawing", "clip", show=progress) as bar:
        for place, number in enumerate(numbers):
            answers |= {f"{part}/{place}": browser.part(part, number, among=numbers) for part in PARTS}
            bar.update()
    output.write(front_end(answers))
    return file


def _sample(store: Store, pattern: str | None, count: int) -> list[int]:
    """A seeded draw that takes from each class in turn."""
    wanted = np.arange(len(store))
    if pattern:
        one = store.fact(pattern, "id") if pattern in store else None
        wanted = np.flatnonzero([name == one if one else fnmatchcase(name, pattern) for name in store.ids])
        if not len(wanted):
            raise unknown_clip(store.location, pattern, store.ids, store.failed)
    taken: Counter[str | None] = Counter()
    turns = {}
    for number in np.random.default_rng(0).permutation(wanted).tolist():
        turns[number] = taken[store.labels[number]]
        taken[store.labels[number]] += 1
    return sorted(sorted(turns, key=turns.__getitem__)[:count])

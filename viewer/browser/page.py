"""The front end as one file: for a server, or with some clips inside it to open from disk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from tats.durable import Location
from tats.errors import require_range
from tats.outputs import claim_output
from tats.progress import progress_bar
from tats.store import Store
from tats.store.reader import unknown_clip
from tats.viewer.browser.answers import PARTS, Browser
from tats.viewer.web.page import assemble, asset

MOST_CLIPS = 500
"""About 200 MB, beyond which browsers struggle."""
_SUFFIXES = (".html", ".htm")


def front_end(answers: Mapping[str, Any] | None = None) -> bytes:
    body = asset("browser/index.html")
    return assemble(body, styles=["browser/browser.css"], script="browser/scripts/main.js", answers=answers)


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

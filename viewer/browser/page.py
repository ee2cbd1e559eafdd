"""The front end as one file: for a server, or with some clips inside it to open from disk."""

from collections import Counter
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any

import numpy as np

from tats.errors import DamagedStore, require_range, some
from tats.pictures.footage import missing_videos_text
from tats.runtime.durable import Location
from tats.runtime.outputs import claim_output
from tats.runtime.progress import note, progress_bar
from tats.store import Store
from tats.store.reader import unknown_clip
from tats.viewer.browser.answers import PARTS, Browser
from tats.viewer.browser.doubts import find_doubts
from tats.viewer.web.page import assemble, asset

MOST_CLIPS = 500
"""About 200 MB, beyond which browsers struggle."""
_DAMAGED = "the cached features are damaged. Run `tats inspect-store` with --repair, then the extraction again."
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
    data = browser.store
    wanted = _matching(data, ids)
    doubtful = {kind: [wanted[place] for place in found] for kind, found in find_doubts(data, wanted).items()}
    numbers, damaged = _readable(browser, _sample(data, wanted, list(doubtful.values()), sample))
    failed = {name: why for name, why in data.failed.items() if ids not in data and fnmatchcase(name, ids or "*")}
    answers: dict[str, Any] = {
        "listing": browser.listing(numbers, failed | dict.fromkeys(damaged, _DAMAGED)),
        "doubts": {
            "figures": find_doubts(data, numbers),
            "outside": {kind: len(set(found) - set(numbers)) for kind, found in doubtful.items()},
        },
    }
    with progress_bar(len(numbers), "Drawing", "clip", show=progress) as bar:
        for place, number in enumerate(numbers):
            answers |= {f"{part}/{place}": browser.part(part, number, among=numbers) for part in PARTS}
            bar.update()
    output.write(front_end(answers))
    note(f"The page lists {some(damaged)} as failed: {_DAMAGED}", show=bool(damaged))
    if missing := sum(answers[f"frames/{place}"] is None for place in range(len(numbers))):
        note(missing_videos_text(missing, len(numbers), root))
    return file


def _matching(store: Store, pattern: str | None) -> list[int]:
    one = store.fact(pattern, "id") if pattern and pattern in store else None
    wanted = [n for n, name in enumerate(store.ids) if (name == one if one else fnmatchcase(name, pattern or "*"))]
    if pattern and not wanted:
        raise unknown_clip(store.location, pattern, store.ids, store.failed)
    return wanted


def _sample(store: Store, wanted: Sequence[int], doubtful: Sequence[Sequence[int]], count: int) -> list[int]:
    """A seeded draw that takes from each class in turn, after about an eighth from each kind of doubtful clip."""
    shuffled = np.random.default_rng(0).permutation(wanted).tolist()
    first = set()
    for found in map(set, doubtful):
        first.update([number for number in shuffled if number in found][: (count + 4) // 8])
    taken: Counter[str | None] = Counter()
    turns = {}
    for number in sorted(shuffled, key=lambda number: number not in first):
        turns[number] = -1 if number in first else taken[store.labels[number]]
        taken[store.labels[number]] += 1
    return sorted(sorted(turns, key=turns.__getitem__)[:count])


def _readable(browser: Browser, numbers: Sequence[int]) -> tuple[list[int], list[str]]:
    """Also the ids of the rest, which are damaged."""
    sound, damaged = [], []
    for number in numbers:
        try:
            browser.people(browser.clip(browser.store.ids[number]))
            sound.append(number)
        except DamagedStore:
            damaged.append(browser.store.ids[number])
    return sound, damaged

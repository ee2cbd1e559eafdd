"""Long generated recordings with known events."""

import numpy as np

from clips import texture, write
from tats.predict import Event

FPS = 12
WAYS = {"sway": (1, 0), "bounce": (0, 1), "dart": (1, 1), None: (0, 0)}


def acted(script, seed=0):
    """Frames and events for [(label, seconds), ...]: a square goes to and fro along each label's way."""
    background, square, frames, events = texture(seed, 96, 96), texture(seed + 1, 28, 28) // 2, [], []
    for label, seconds in script:
        events += [Event("", label, len(frames) / FPS, len(frames) / FPS + seconds)] * bool(label)
        for number in range(round(seconds * FPS)):
            x, y = 34 + np.array(WAYS[label]) * 3 * (3 - abs((number + 3) % 12 - 6))
            frames.append(background.copy())
            frames[-1][y : y + 28, x : x + 28] = square
    return np.array(frames), events


SHOWN = [
    (None, 1),
    ("sway", 4),
    (None, 2),
    ("bounce", 1),
    (None, 2),
    ("sway", 6),
    ("bounce", 2),
    (None, 2),
    ("dart", 2),
]
NEW = [(None, 2), ("bounce", 1), (None, 2), ("sway", 8), ("bounce", 2), (None, 2), ("dart", 3), (None, 1)]


def write_marked(folder):
    """shown.mp4 with marks.csv, in which darting is left unmarked; and new.mp4, whose events it gives."""
    frames, events = acted(SHOWN)
    write(folder / "shown.mp4", frames, FPS)
    rows = "".join(f"shown.mp4,{one.label},{one.start},{one.end}\n" for one in events if one.label != "dart")
    (folder / "marks.csv").write_text(f"path,label,start,end\n{rows}")
    frames, events = acted(NEW, seed=7)
    write(folder / "new.mp4", frames, FPS)
    return [event for event in events if event.label != "dart"]


def assert_same_events(found, expected, within=0.5):
    assert [event.label for event in found] == [event.label for event in expected]
    np.testing.assert_allclose(*([(one.start, one.end) for one in some] for some in (found, expected)), atol=within)

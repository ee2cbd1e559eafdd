"""Progress and notes, always on standard error."""

import sys
from typing import Any

from tqdm import tqdm


class _Lines:
    """Turns the bar's redraws into plain lines, for logs."""

    def write(self, text: str) -> None:
        if text.strip():
            print(text.strip(), file=sys.stderr, flush=True)

    def flush(self) -> None:
        pass


def progress_bar(total: int, what: str, unit: str, *, show: bool, done: int = 0) -> "tqdm[Any]":
    options: dict[str, Any] = {"dynamic_ncols": True}
    if not sys.stderr.isatty():
        options = {"file": _Lines(), "mininterval": 15, "maxinterval": 60, "ncols": 0, "position": 0}
    return tqdm(total=total, initial=done, desc=what, unit=unit, disable=not show, smoothing=0.05, **options)


def note(text: str, *, show: bool = True) -> None:
    if show:
        print(plain_lines(text), file=sys.stderr, flush=True)


def plain(text: str) -> str:
    """A name can hold control codes; a terminal should show them and not obey them."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in text)


def plain_lines(text: str) -> str:
    return "\n".join(map(plain, text.split("\n")))


def size_text(size_bytes: float) -> str:
    for unit, size in (("TB", 1e12), ("GB", 1e9), ("MB", 1e6)):
        if size_bytes >= size:
            return f"{size_bytes / size:.1f} {unit}"
    return f"{size_bytes / 1e3:.0f} kB"

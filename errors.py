"""Errors whose message is meant for the user: it names the file, the value and the remedy."""

from collections.abc import Iterable
from difflib import get_close_matches


class TatsError(Exception):
    """Bad usage or input. The command line prints the message and no traceback."""


class VideoError(TatsError):
    """One video cannot be read. Extraction records the reason and goes on."""


class DamagedStore(TatsError):
    """Stored bytes are missing or fail their checksum."""


def lacks_memory(error: BaseException) -> bool:
    """Under a cap, torch, threads and the loader of libraries each fail in their own words."""
    signs = ("allocate memory", "out of memory", "bad_alloc", "can't start new thread", "failed to map segment")
    return isinstance(error, MemoryError) or any(sign in str(error) for sign in signs)


def some(names: Iterable[object], limit: int = 5) -> str:
    """The first few names, for a message."""
    listed = [str(name) for name in names]
    rest = f" and {len(listed) - limit} more" if len(listed) > limit else ""
    return ", ".join(listed[:limit]) + rest


def suggestion(name: str, known: Iterable[str]) -> str:
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""


def require_range(name: str, value: float, low: float, high: float) -> None:
    if not low <= value <= high:
        raise TatsError(f"{name} is {value}; give a value from {low} to {high}.")


def require_choice(name: str, value: str, choices: Iterable[str]) -> None:
    known = list(choices)
    if value not in known:
        raise TatsError(f"{name} is {value!r}; choose from {', '.join(known)}.{suggestion(value, known)}")

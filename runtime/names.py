"""When two names are the same one, as macOS, Windows, Linux and spreadsheets write it."""

import unicodedata
from collections import Counter
from collections.abc import Iterable


def tidied(name: str) -> str:
    return " ".join(unicodedata.normalize("NFC", name).split())


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing, a last full stop, or how their letters are coded."""
    if not name.isascii():
        name = "".join(letter for letter in unicodedata.normalize("NFKC", name) if unicodedata.category(letter) != "Cf")
    return tidied(name.casefold()).rstrip(". ") or name


def usual_spellings(names: Iterable[str | None]) -> dict[str, str]:
    """For each name, the commonest spelling of it. In a tie, lower case wins."""
    counts = Counter(name for name in names if name)
    best = {name_key(name): tidied(name) or name for name in sorted(counts, key=lambda name: (counts[name], name))}
    return {name: best[name_key(name)] for name in counts}


class Names:
    """Finds what a user wrote among known names."""

    def __init__(self, known: Iterable[str]) -> None:
        self._known = set(known)
        self._by_key: dict[str, str | None] = {}

    def find(self, written: str) -> str | None:
        """None if no name matches, or several do equally."""
        if written in self._known:
            return written
        if not self._by_key:
            for name in self._known:
                key = name_key(name)
                self._by_key[key] = None if key in self._by_key else name
        return self._by_key.get(name_key(written))

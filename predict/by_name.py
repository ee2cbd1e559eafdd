"""Classes that are given by name, with no example."""

from collections import Counter
from collections.abc import Sequence

from tats.errors import TatsError, some
from tats.runtime.names import name_key

MOST_CLASSES = 10_000


def listed_classes(classes: str | Sequence[str] | None) -> list[str]:
    """Text is split at commas, semicolons and line ends. Names that differ only in case or spacing are one."""
    if classes is None:
        return []
    parts = (
        classes.translate(dict.fromkeys(map(ord, ";\n\uff0c\uff1b\u3001"), ",")).split(",")
        if isinstance(classes, str)
        else classes
    )
    names = list({name_key(name): name.strip() for name in reversed(parts) if name.strip()}.values())[::-1]
    if not 0 < len(names) <= MOST_CLASSES:
        raise TatsError(f'--classes has {len(names)} names; give 1 to {MOST_CLASSES:,}, as in "wave,clap".')
    return names


def require_words(names: Sequence[str], others: Sequence[str]) -> None:
    """With no example, a class needs words of its own."""
    from tats.models.names import spoken

    said = [spoken(name) for name in (*names, *others)]
    if len(said) < 2:
        raise TatsError(f"--classes names only {names[0]!r}. Add what else a video may show, or give --examples.")
    times = Counter(said)
    if mute := [name for name, words in zip(names, said, strict=False) if not words or times[words] > 1]:
        raise TatsError(
            f"The classes {some(mute)} have no example, and no words that tell them from the others; numbers and "
            "single letters are not read. Describe each action in words."
        )

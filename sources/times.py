"""A row's start and end, under the names and in the units that people give those columns."""

import re
from dataclasses import dataclass

from tats.runtime.names import name_key
from tats.sources.table import Row, Table

_ROLES = {
    "start": "start|beginning|begin|onset|from",
    "end": "end|stop|finish|offset|until|to",
    "duration": "duration|dur|length",
}
_SECONDS_IN = {
    r"(?:h+)?(?:m+)?ss(?:ms|msec|s*|f+|m+)|hms|seconds?|secs?|s": 1.0,
    "milliseconds?|millis|msecs?|ms": 0.001,
    "minutes?|mins?": 60.0,
}
_FILLERS = "(?:timestamp|time|clip|segment|event|action|window|at|in|t)*"
_TIME_WORDS = re.compile(
    rf"{'|'.join(_ROLES.values())}|time|timestamp|timecode|seconds?|secs?|ms|frame|frames|t\d?|in|out|interval|range"
    r"|(?:start|begin|end|stop|first|last)(?:frame|time|f|idx|index|pos|point)\w*|frame(?:start|end|idx|no|number)"
)
_COUNTS = re.compile(
    r"(?:video|file|total|number|num|of|n)*(?:duration|length|frames)\w*|frames?(?:count|rate|width|height)"
)
_WANTED = "seconds, such as 12.5, or h:mm:ss"


@dataclass(frozen=True)
class TimeColumn:
    name: str
    unit_seconds: float

    def seconds(self, row: Row) -> float | None:
        """Accepts 75.5, 75,5, 75.5 s, 1:15.5 and 0:01:15.5."""
        if (text := row.text(self.name)) is None:
            return None
        parts = (re.sub(r"\s*(s|sec)$", "", text) if self.unit_seconds == 1 else text).split(":")
        numbers = [row.number(self.name, part.strip(), _WANTED) for part in parts]
        if "-" in "".join(part[0] for part in parts) or len(parts) > 3 or max(numbers[1:], default=0) >= 60:
            raise row.error(f"the {self.name} is {text!r}; give {_WANTED}.")
        if len(parts) == 1:
            return round(numbers[0] * self.unit_seconds, 9)
        return round(sum(number * 60.0**power for power, number in enumerate(reversed(numbers))), 9)


class Times:
    def __init__(self, table: Table) -> None:
        self._columns: dict[str, TimeColumn] = {}
        self._unknown = []
        for name in table.columns:
            if not (meaning := _meaning(name)):
                self._unknown += [name] if _looks_like_time(name) else []
            elif (role := meaning[0]) in self._columns:
                raise table.error(f"{self._columns[role].name!r} and {name!r} both mean {role!r}. Delete one.")
            else:
                self._columns[role] = TimeColumn(name, meaning[1])
        end = self._columns.get("end")
        if end and "offset" in name_key(end.name) and "start" not in self._columns:
            raise table.error(f"the column {end.name!r} could be a start or an end. Call it one of those.")

    def window(self, row: Row) -> tuple[float | None, float | None]:
        start, end = self._seconds("start", row), self._seconds("end", row)
        # Without a start, a duration is the whole video's.
        if start is not None and end is None and (duration := self._seconds("duration", row)) is not None:
            end = round(start + duration, 9)
        for name in self._unknown if start is None or end is None else ():
            if re.match(r"[\[(]?\d", row.cells.get(name, "")):
                raise row.error(
                    f"the column {name!r} looks like a time, and would be ignored. Give the columns start and end in "
                    "seconds or h:mm:ss; if it is no time in the video, rename or delete it."
                )
        if end is not None and end <= (start or 0):
            raise row.error(f"the end ({end:g} s) is not after the start ({start or 0:g} s). Correct one of them.")
        return start or None, end

    def _seconds(self, role: str, row: Row) -> float | None:
        return self._columns[role].seconds(row) if role in self._columns else None


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W_]+", name_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)))


def _meaning(name: str) -> tuple[str, float] | None:
    """Its role, and the seconds in its unit."""
    for role, words in _ROLES.items():
        for unit, seconds in {"": 1.0, **_SECONDS_IN}.items():
            if re.fullmatch(f"{_FILLERS}(?:{words}){_FILLERS}(?:{unit})", "".join(_words(name))):
                return role, seconds
    return None


def _looks_like_time(name: str) -> bool:
    words = _words(name)
    return any(map(_TIME_WORDS.fullmatch, words)) and not _COUNTS.fullmatch("".join(words))

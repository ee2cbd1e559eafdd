"""BORIS's aggregated events, as versions 7 to 9 export them.

Its times run on through all the files of an observation's first player, and include the observation's offset.
"""

import os
from collections.abc import Iterator, Sequence
from itertools import accumulate
from pathlib import Path

from tats.errors import TatsError
from tats.sources.exchange.marks import Event, Format, Locate, Target, interval
from tats.sources.exchange.tables import TABLES, write_rows
from tats.sources.table import Row, Table, find_table

_REQUIRED = ("observationid", "behavior", "starts", "stops")
_OPTIONAL = ("source", "mediafile", "mediadurations", "timeoffsets")
_FIRST_PLAYER = "player #1:"


def _read(file: Path, locate: Locate) -> Iterator[Event] | None:
    table = find_table(file, _REQUIRED, _OPTIONAL)
    return _events(table, locate) if table else None


def _events(table: Table, locate: Locate) -> Iterator[Event]:
    for row in table:
        offset = row.number("timeoffsets") if row.text("timeoffsets") else 0
        start, end = (row.number(column) - offset for column in ("starts", "stops"))
        videos = _videos(row)
        firsts = _first_seconds(row, len(videos))
        place = max(0, sum(first <= start for first in firsts) - 1)
        if place + 1 < len(videos):
            end = min(end, firsts[place + 1])
        yield Event(locate(videos[place]), row.name("behavior"), *interval(start - firsts[place], end - firsts[place]))


def _videos(row: Row) -> list[str]:
    source = row.text("source") or row.text("mediafile")
    if source in (None, "NA", "LIVE"):
        raise row.error("the observation has no media file, so its events show nothing. Export only those with one.")
    return str(source).partition("|player #")[0].removeprefix(_FIRST_PLAYER).split(";")


def _first_seconds(row: Row, count: int) -> list[float]:
    durations = (row.text("mediadurations") or "").partition("|")[0].split(";")[: count - 1]
    if len(list(filter(None, durations))) < count - 1:
        raise row.error("the observation has several files and not their durations. Export it with BORIS 8 or later.")
    return list(accumulate((row.number("mediadurations", part) for part in durations), initial=0.0))


def _write(file: Path, events: Sequence[Event], target: Target) -> None:
    if unfit := [video for video in target.videos if ";" in video]:
        raise TatsError(f"BORIS takes the ; in {unfit[0]} for the start of another file. Rename it.")
    rows = [
        {
            "Observation id": os.path.splitext(target.name(event.video))[0],
            "Observation type": "Media file",
            "Source": _FIRST_PLAYER + target.name(event.video),
            "Time offset (s)": 0,
            "Subject": "No focal subject" if event.actor is None else f"actor {event.actor}",
            "Behavior": event.label,
            "Behavioral category": "Not defined",
            "Behavior type": "STATE",
            "Start (s)": event.start,
            "Stop (s)": event.end,
            "Duration (s)": round(event.end - event.start, 3),
            "Media file name": target.name(event.video),
            "Comment start": event.status,
            "Comment stop": None if event.score is None else f"score {event.score}",
        }
        for event in events or [Event("none", "", 0, 0)]
    ]
    write_rows(file, target.suffix, [list(rows[0]), *(list(row.values()) for row in rows[: len(events)])])


BORIS = Format(TABLES, _write, _read)

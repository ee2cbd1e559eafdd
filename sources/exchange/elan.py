"""ELAN's .eaf. Each annotation with times of its own is a mark; an empty one takes its tier's name."""

import mimetypes
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from urllib.parse import unquote

from tats.errors import TatsError
from tats.runtime.progress import plain
from tats.sources.exchange.marks import Event, Format, Locate, Target, interval
from tats.sources.records import read_xml


def _read(file: Path, locate: Locate) -> Iterator[Event]:
    from pympi import Eaf

    read_xml(file)
    try:
        document = Eaf(file, suppress_version_warning=True)
    except Exception as error:  # The library raises no narrower kind.
        raise TatsError(f"{file} is damaged or no ELAN file. Open it there, and save it again.") from error
    if not (films := [one for one in document.media_descriptors if not one["MIME_TYPE"].startswith("audio")]):
        raise TatsError(f"{file} is linked to no video. Add one in ELAN, under Edit, Linked Files.")
    urls = [url.removeprefix("file:") for key in ("RELATIVE_MEDIA_URL", "MEDIA_URL") if (url := films[0].get(key))]
    paths = [locate(spelling) for url in urls for spelling in (url, unquote(url))]
    video, origin_ms = next(filter(os.path.exists, paths), paths[0]), float(films[0].get("TIME_ORIGIN", 0))
    for tier, (aligned, *_) in document.tiers.items():
        for start_ms, end_ms, text, *_ in document.get_annotation_data_for_tier(tier) if aligned else ():
            if start_ms is not None and end_ms is not None:
                yield Event(
                    video, text.strip() or tier, *interval((start_ms + origin_ms) / 1e3, (end_ms + origin_ms) / 1e3)
                )


def _write(file: Path, events: Sequence[Event], target: Target) -> None:
    from pympi import Eaf

    document, (video,) = Eaf(author="tats"), target.videos
    document.remove_tier("default")
    relative = os.path.relpath(video, target.path.absolute().parent)
    kind = mimetypes.guess_type(video)[0] or "video/*"
    document.add_linked_file(Path(video).absolute().as_uri(), os.path.join(".", relative), kind)
    ends: dict[str, float] = {}
    for event in sorted(events, key=lambda event: event.start):
        name = " ".join(filter(None, [f"actor {event.actor}" if event.actor else None, event.status])) or "events"
        # A tier's annotations may not overlap.
        tier = next(
            tier for n in range(len(events)) if ends.get(tier := name + f" {n + 1}" * (n > 0), 0) <= event.start
        )
        if tier not in ends:
            document.add_tier(tier)
        start_ms, ends[tier] = round(1e3 * event.start), event.end
        document.add_annotation(tier, start_ms, max(round(1e3 * event.end), start_ms + 1), plain(event.label))
    document.to_file(file)


ELAN = Format((".eaf",), _write, _read, one_recording=True)

"""The examples that new videos are compared with. Their features outlive the call."""

import hashlib
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path, PurePosixPath

from tats.errors import TatsError, some
from tats.extract import Report
from tats.runtime.durable import Location, listed
from tats.runtime.names import name_key
from tats.runtime.progress import note
from tats.runtime.user_cache import EXAMPLES, cache_folder
from tats.sources import ClipSource, Source, read_source
from tats.sources.clips import printable, spelt_alike, window_id
from tats.sources.origins import Origins
from tats.store import Store, layout, open_store

MOST_EXAMPLES = 5000
Examples = Location | Sequence[Location]
_MOST_SHARED = 0.5
"""Of a window, with one of another class. Neighbouring marks often overlap a little."""


@dataclass(frozen=True)
class Example:
    name: str
    """Its place among the examples, with its interval. It tells nothing of the computer."""
    label: str
    recording: str
    """Equal for equal bytes."""
    start: float | None = None
    end: float | None = None
    group: str | None = None
    path: str | None = None
    """Known only until the recogniser is saved."""

    @classmethod
    def of(cls, clip: ClipSource, sha256: str) -> "Example":
        times = clip.start_seconds, clip.end_seconds
        return cls(short_name(clip), str(clip.label), sha256[:16], *times, clip.group, printable(clip.path))

    @property
    def family(self) -> str:
        """Examples of one family cannot test each other."""
        return f"group {name_key(self.group)}" if self.group else self.recording


def is_store(examples: Examples) -> bool:
    if not isinstance(examples, str | os.PathLike):
        return len(examples) == 1 and is_store(examples[0])
    return "://" in str(examples) or Path(examples, layout.MARKER).is_file()


def read_examples(examples: Examples, root: Location | None = None, *, progress: bool = False) -> Source:
    """Folders of class folders, lists or marks; or one store."""
    sources = [_stored(one) if is_store(one) else read_source(one, root) for one in listed(examples)]
    for source in sources:
        note("\n".join(source.notes), show=progress and bool(source.notes))
        if source.lost_classes:
            raise TatsError(
                f"{some(source.lost_classes)} would be a class, but is a broken link or holds no video that can be "
                "read. Mend it, or move it out of the examples."
            )
        if unlabelled := [clip.id for clip in source.clips if clip.label is None]:
            raise TatsError(
                f"{source.name} has examples with no class: {some(unlabelled)}. Put each in a folder named for its "
                "action, or give it a label."
            )
    clips = list(dict.fromkeys(clip for source in sources for clip in source.clips))
    if not 0 < len(clips) <= MOST_EXAMPLES:
        raise TatsError(f"There are {len(clips)} examples; give 1 to {MOST_EXAMPLES:,}.")
    names = clips if is_store(examples) else named_apart(clips)
    return replace(spelt_alike(Source("\n".join(source.name for source in sources), tuple(names))), notes=())


def _stored(location: Location) -> Source:
    store = open_store(location)
    columns = (store.column(name) for name in ("id", "path", "label", "split", "group", "start", "end"))
    return Source(store.location, tuple(ClipSource(*row) for row in zip(*columns, strict=True)))


def short_name(clip: ClipSource) -> str:
    """A list may give a video by its whole path."""
    if not PurePosixPath(clip.id).is_absolute():
        return clip.id
    return window_id(printable(os.path.basename(clip.path)), clip.start_seconds, clip.end_seconds)


def named_apart(clips: Iterable[ClipSource], taken: Iterable[str] = ()) -> list[ClipSource]:
    named, used = [], {name_key(name) for name in taken}
    for clip in clips:
        name = first = short_name(clip)
        for number in count(2):
            if name_key(name) not in used:
                break
            name = f"{first} ({number})"
        used.add(name_key(name))
        named.append(replace(clip, id=name))
    return named


def cached_examples(
    source: Source, extract_into: Callable[[Source, Path], Report], *, progress: bool
) -> tuple[Store, list[Example]]:
    """Extracts the examples, and lists those that can be read. What is cached never changes the answer."""
    report = extract_into(source, cache_folder() / EXAMPLES / hashlib.sha256(source.name.encode()).hexdigest()[:16])
    failed = {failure["id"]: failure["error"] for failure in report.failed}
    failed |= {clip.id: f"the file is missing: {clip.path}" for clip in source.clips if not os.path.exists(clip.path)}
    for damaged in report.damaged:
        note(f"The example {damaged['id']} is damaged: {damaged['loss']}.", show=progress)
    store = open_store(report.store, report.features)
    content = dict(zip(store.ids, store.column("source_sha256"), strict=True))
    return store, usable_examples(source.clips, content, failed, progress=progress)


def usable_examples(
    clips: Sequence[ClipSource], content: Mapping[str, str], failed: Mapping[str, str], *, progress: bool
) -> list[Example]:
    """`content` has the SHA-256 of each clip's video, and `failed` the reason for each that cannot be read."""
    for clip_id, error in failed.items():
        note(f"The example {clip_id} is left out: {error}.", show=progress)
    usable = [Example.of(clip, content[clip.id]) for clip in clips if clip.id not in failed]
    if lost := {clip.label for clip in clips} - {example.label for example in usable}:
        first = min(clip.id for clip in clips if clip.label in lost)
        raise TatsError(
            f"No example of {some(sorted(map(str, lost)))} can be read ({first}: {failed[first]}). Replace it."
        )
    return usable


def refuse_two_labels(examples: Sequence[Example]) -> None:
    origins = Origins.of(*zip(*((one.recording, one.start, one.end) for one in examples), strict=True))
    for pair in origins.crossings([example.label for example in examples], _MOST_SHARED)[:1]:
        first, second = (f"{examples[place].name} ({examples[place].label})" for place in pair)
        raise TatsError(f"The examples {first} and {second} are the same video, or mostly so. Keep it in one class.")

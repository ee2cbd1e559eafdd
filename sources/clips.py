"""What a source lists: clips, each a video or a time window of one."""

import os
from dataclasses import dataclass, replace

from tats.errors import some
from tats.runtime.names import name_key, usual_spellings

SPLITS = ("train", "val", "test")
_SPLIT_SPELLINGS = {"training": "train", "valid": "val", "validation": "val", "dev": "val", "testing": "test"}


@dataclass(frozen=True, slots=True)
class ClipSource:
    id: str
    path: str
    """Absolute: a video file or a folder of numbered frames."""
    label: str | None = None
    split: str | None = None
    group: str | None = None
    start_seconds: float | None = None
    end_seconds: float | None = None
    fps: float | None = None
    """Of frames that have no clock of their own."""
    window_of: str | None = None
    """The id of the long clip that detection cut this one from."""

    @property
    def whole_id(self) -> str:
        return self.window_of or self.id


@dataclass(frozen=True)
class Source:
    name: str
    """The absolute path of the folder or list, or the benchmark's name."""
    clips: tuple[ClipSource, ...]
    benchmark: str | None = None
    notes: tuple[str, ...] = ()
    """What the user should know before extraction starts."""
    lost_classes: tuple[str, ...] = ()
    """Where a class folder would be: broken links, and folders with no video but files of an unknown kind."""


def spelt_alike(source: Source) -> Source:
    """With one spelling of each label."""
    usual = usual_spellings(clip.label for clip in source.clips)
    if not (changes := [f"{name!r} as {spelling!r}" for name, spelling in usual.items() if name != spelling]):
        return source
    clips = tuple(replace(clip, label=usual.get(clip.label or "")) for clip in source.clips)
    return replace(source, clips=clips, notes=(*source.notes, f"Reading the class {some(changes)}."))


def split_name(text: str) -> str | None:
    name = _SPLIT_SPELLINGS.get(name_key(text), name_key(text))
    return name if name in SPLITS else None


def printable(path: str) -> str:
    """A path as text that Parquet and JSON can hold, even if its name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def window_id(video_id: str, start_seconds: float | None, end_seconds: float | None) -> str:
    if not start_seconds and end_seconds is None:
        return video_id
    end = "" if end_seconds is None else f",{end_seconds:.12g}"
    return f"{video_id}#t={start_seconds or 0:.12g}{end}"

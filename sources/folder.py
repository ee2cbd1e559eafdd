"""Finds the videos, and folders of numbered frames, below a folder."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from tats.errors import TatsError, VideoError, some
from tats.runtime.names import name_key
from tats.sources.clips import ClipSource, Source, printable, spelt_alike, split_name
from tats.sources.formats import extension, is_recording, is_stack, may_be_video
from tats.sources.frame_names import frame_names, numbered_images
from tats.sources.origins import source_video

# Archivers and file servers leave these beside the real content.
_SYSTEM_NAMES = ("__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information", "lost+found", "Thumbs.db")


@dataclass
class _Search:
    """A walk that follows links, and keeps account of all that it does not take."""

    left_out: list[str] = field(default_factory=list)
    broken_links: list[str] = field(default_factory=list)
    empty_folders: list[str] = field(default_factory=list)
    with_gaps: list[str] = field(default_factory=list)

    def recordings(self, folder: str, above: tuple[str, ...] = ()) -> Iterator[str]:
        if (real := os.path.realpath(folder)) in above:
            return
        with os.scandir(folder) as scan:
            entries = [entry for entry in scan if entry.name[0] != "." and entry.name not in _SYSTEM_NAMES]
        inner = sorted(entry.path for entry in entries if entry.is_dir())
        files = {entry.name: entry.path for entry in sorted(entries, key=lambda e: e.name) if not entry.is_dir()}
        images = numbered_images(files)
        # Opening every frame of every folder would take long, and a stack among frames is refused when it is read.
        frames = set() if any(is_stack(files[name]) for name in {*images[:1], *images[-1:]}) else set(images)
        found = [path for name, path in files.items() if name not in frames and is_recording(path)]
        found += [path for one in inner for path in self.recordings(one, (*above, real))]
        taken = set(found)
        if not found and len(frames) > 1:
            found, taken = [folder], {files[name] for name in self._frames_used(folder, images)}
        for path in (path for path in files.values() if path not in taken):
            (self.left_out if os.path.exists(path) else self.broken_links).append(path)
        if not found and above:
            self.empty_folders.append(folder)
        yield from found

    def _frames_used(self, folder: str, images: list[str]) -> list[str]:
        with suppress(VideoError):  # Extraction meets the same fault, and reports it.
            frames = frame_names(images)
            self.with_gaps += [f"{folder} ({frames.missing})"] if frames.missing else []
            return frames.names
        return images

    def notes(self, top: str) -> list[str]:
        def named(paths: Sequence[str], limit: int = 5) -> str:
            return printable(some((path.removeprefix(top + os.sep) for path in paths), limit))

        by_kind = defaultdict(list)
        for path in self.left_out:
            by_kind[extension(path)].append(path)
        kinds = [named(paths, 2) for paths in sorted(by_kind.values(), key=len)]
        texts = {
            "Not videos, so left out": "; ".join(kinds[:20]),
            "Broken links, left out": named(self.broken_links),
            "Folders with no video": named(self.empty_folders),
            "Frames are missing, and the one before each gap is held, in": named(self.with_gaps),
        }
        return [f"{what}: {names}." for what, names in texts.items() if names]


def read_folder(root: Path) -> Source:
    """The first folder below `root` names the class, after train/, val/ and test/ if those come first."""
    top, search = os.path.abspath(root), _Search()
    paths = list(search.recordings(top))
    notes = search.notes(top)
    if not paths:
        raise TatsError(" ".join([f"No videos in {root}, nor folders of numbered frames.", *notes]))
    ids = [printable(path[len(top) :].strip(os.sep) or os.path.basename(top)) for path in paths]
    folders = [clip_id.split("/")[:-1] for clip_id in ids]
    depth = int(_has_splits(folders))
    clips = []
    for clip_id, path, parts in zip(ids, paths, folders, strict=True):
        split = split_name(parts[0]) if depth and parts else None
        label = parts[depth] if len(parts) > depth and (split or not depth) else None
        clips.append(ClipSource(clip_id, path, label, split, source_video(label, clip_id) if label else None))
    if 0 < len(strays := [clip.id for clip in clips if clip.label is None]) < len(clips):
        notes.append(f"In no class folder, so with no label: {some(strays)}.")
    unusable = [path for path in search.broken_links if not extension(path)]
    unread = [path for path in search.left_out if extension(path) and may_be_video(extension(path))]
    unusable += [path for path in search.empty_folders if any(one.startswith(path + os.sep) for one in unread)]
    labels = {name_key(clip.label or "") for clip in clips}
    at_class_level = (path for path in unusable if path.removeprefix(top).count(os.sep) == depth + 1)
    lost = tuple(printable(path) for path in at_class_level if name_key(os.path.basename(path)) not in labels)
    return spelt_alike(Source(printable(top), tuple(clips), notes=tuple(notes), lost_classes=lost))


def _has_splits(folders: Sequence[Sequence[str]]) -> bool:
    """A class may be called train or test too, so one such name beside others is not enough."""
    tops = {parts[0] for parts in folders if parts}
    splits = {split_name(name) for name in tops}
    with_classes = {split_name(parts[0]) for parts in folders if len(parts) > 1} - {None}
    if None not in splits:
        return len(splits) > 1 or bool(with_classes)
    return len(splits) > 2 and bool(with_classes)

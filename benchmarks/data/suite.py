"""The sets that models are judged on: five of real video that are hard in different ways, and five generated.

The folder that it is given may hold any of:
  jhmdb/CLASS/*.avi, with JHMDB-GT.pkl; weizmann/CLASS/*.avi; overhead/clips.csv; dark/CLASS/CLASS_GROUP_N.mp4
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from benchmarks.data.gaits import generated_figures, generated_gaits
from benchmarks.data.objects import generated_objects, generated_rooms
from tats.extract import extract
from tats.extract.video.opening import open_video
from tats.pictures.files import add_video
from tats.sources import ClipSource, Source, read_source
from tats.store import Store, open_store

JHMDB_TEST = ("golf", "kick_ball", "pick", "pour", "run", "shoot_ball", "shoot_gun", "sit", "swing_baseball", "wave")
ORDERED = ("golf", "pick", "pour", "kick_ball", "sit")
JUDGED = ("JHMDB", "Weizmann", "Overhead", "Dark", "Order")
_OBJECT_CLASSES = 32
"""Of the training classes, for the mixer."""


@dataclass(frozen=True)
class ClipSet:
    store: Store
    contests: list[list[str]]
    """An episode's classes all come from one of these."""

    @classmethod
    def whole(cls, store: Store) -> "ClipSet":
        return cls(store, [sorted(set(map(str, store.labels)))])


def _dark(folder: Path) -> Source:
    clips = read_source(folder).clips
    return Source("Dark", tuple(replace(clip, group=Path(clip.path).stem.split("_")[1]) for clip in clips))


def _order(jhmdb: Path, folder: Path) -> Source:
    """A clip of each source video, every other one played backwards, and all encoded alike."""
    clips, originals = [], read_source(jhmdb).clips
    for action in ORDERED:
        firsts = {clip.group: clip for clip in reversed(originals) if clip.label == action}
        for number, clip in enumerate(sorted(firsts.values(), key=lambda clip: clip.id)):
            label, step = (f"{action} backwards", -1) if number % 2 else (action, 1)
            if not (file := folder / label / f"{number}.mp4").exists():
                add_video(file, [frame.rgb() for frame in open_video(clip.path).frames()][::step], 30)
            clips.append(ClipSource(f"{label}/{file.name}", str(file), label))
    return Source("Order", tuple(clips))


def extracted(source: Source | Path, folder: Path, **options: Any) -> Store:
    report = extract(source, folder, progress=True, **options)
    return open_store(report.store, report.features)


def objects_store(stores: Path, **options: Any) -> Store:
    return extracted(generated_objects(stores / "objects-videos", 10), stores / "Objects", **options)


def real_sets(data: Path, stores: Path, **options: Any) -> dict[str, ClipSet]:
    """`options` are those of `extract`."""
    sources: list[tuple[str, str, Callable[[], Source | Path]]] = [
        ("JHMDB", "jhmdb", lambda: data / "jhmdb"),
        ("Weizmann", "weizmann", lambda: data / "weizmann"),
        ("Overhead", "overhead", lambda: data / "overhead" / "clips.csv"),
        ("Dark", "dark", lambda: _dark(data / "dark")),
        ("Order", "jhmdb", lambda: _order(data / "jhmdb", stores.absolute() / "order-videos")),
    ]
    sets = {
        name: ClipSet.whole(extracted(source(), stores / name, **options))
        for name, folder, source in sources
        if (data / folder).is_dir()
    }
    if jhmdb := sets.get("JHMDB"):
        for name, tested in (("JHMDB", True), ("JHMDB training", False)):
            sets[name] = ClipSet(jhmdb.store, [[one for one in jhmdb.contests[0] if (one in JHMDB_TEST) == tested]])
        sets["Order"] = ClipSet(sets["Order"].store, [[action, f"{action} backwards"] for action in ORDERED])
    return sets


def generated_sets(stores: Path, backbone: Sequence[str], **options: Any) -> dict[str, ClipSet]:
    """With the first backbone alone: drawings say little of an encoder that was trained on real scenes and names."""
    options |= {"backbone": backbone[0]}
    objects = objects_store(stores, **options)
    training = {label for label, split in zip(objects.labels, objects.column("split"), strict=True) if split == "train"}
    sources = {
        "Rooms": generated_rooms(stores / "rooms-videos", 4, 3),
        "Gaits": generated_gaits(stores / "gaits-videos", 16, 9, one_room=True),
        "Gaits apart": generated_gaits(stores / "gaits-apart-videos", 16, 7, one_room=False),
        "Figures": generated_figures(stores / "figures-videos", 4, 3),
    }
    sets = {name: ClipSet.whole(extracted(source, stores / name, **options)) for name, source in sources.items()}
    return sets | {"Objects": ClipSet(objects, [sorted(map(str, training))[:: len(training) // _OBJECT_CLASSES]])}

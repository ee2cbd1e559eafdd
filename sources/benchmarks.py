"""The few-shot benchmarks: which classes each has, and how its videos are matched to them."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from tats.errors import TatsError, some
from tats.sources import layouts
from tats.sources.clips import SPLITS, ClipSource, Source
from tats.sources.folder import read_folder
from tats.sources.split_lists import read_split_lists

PUBLISHED_ORIGIN, OWN_ORIGIN = "the published split", "tats' own split, not comparable with published results"
SAW_KINETICS = "X-CLIP was trained on Kinetics-400's labels, so actions like those are not new to it."
NO_XCLIP = f"{SAW_KINETICS} That rules it out for the kinetics benchmark: use siglip2-base."


@dataclass(frozen=True)
class Benchmark:
    name: str
    family: str
    """Benchmarks of one family share videos and classes."""
    videos: tuple[int, int, int] | None
    """The published train, val and test counts."""
    paper_episodes: int
    """The official schedule: 50 epochs."""
    fps: float = 30
    """At which its videos were cut into frames."""

    @property
    def classes(self) -> dict[str, list[str]]:
        """By split, in the order that the published lists number them."""
        return dict(json.loads(files("tats.sources").joinpath("classes.json").read_bytes())[self.name])

    @property
    def split_origin(self) -> str:
        return PUBLISHED_ORIGIN if self.videos else OWN_ORIGIN


BENCHMARKS = {
    benchmark.name: benchmark
    for benchmark in (
        Benchmark("ssv2_full", "ssv2", (67_013, 1_926, 2_857), 100_000, fps=12),
        Benchmark("ssv2_small", "ssv2", (6_400, 1_200, 2_400), 20_000, fps=12),
        Benchmark("kinetics", "kinetics", (6_400, 1_200, 2_400), 5_000),
        Benchmark("ucf101", "ucf101", (9_154, 1_421, 2_745), 5_000, fps=25),
        Benchmark("hmdb51", "hmdb51", (4_280, 1_194, 1_292), 10_000),
        Benchmark("finegym", "finegym", None, 10_000),
    )
}


def read_benchmark(name: str, root: Path, lists: Path | None = None) -> Source:
    """`lists` is a folder with local copies of the split lists, for machines with no network."""
    benchmark = BENCHMARKS[name]
    if not root.is_dir():
        raise TatsError(f"{root} is not a folder. Put {name}'s videos there, or name theirs with --root (DATA_ROOT).")
    folder = read_folder(root)
    classes = benchmark.classes
    if name in ("ucf101", "hmdb51"):
        matches = layouts.by_class_folder(folder.clips, classes)
    elif name == "finegym":
        matches = layouts.finegym(folder.clips, lists or root)
    elif name == "kinetics":
        matches = layouts.kinetics(folder.clips, read_split_lists(name, classes, lists))
    elif not any(layouts.stem(clip).isdecimal() for clip in folder.clips) or _numbered_by_class(folder):
        if not any(clip.label for clip in folder.clips):
            raise TatsError(f"{root} has none of {name}'s videos, which are named like 78687.webm. Check --root.")
        plain = f"{root} holds class folders and not {name}'s videos, so it is extracted as a plain folder."
        return replace(folder, notes=(plain, *folder.notes))
    else:
        labelled = layouts.ssv2_labels(root, classes) if name == "ssv2_full" and lists is None else None
        matches = layouts.ssv2(folder.clips, labelled or read_split_lists(name, classes, lists))

    split_of = {label: split for split in SPLITS for label in classes[split]}
    clips = tuple(
        replace(clip, label=label, split=split_of[label], fps=benchmark.fps) for label, clip in matches if clip
    )
    if not clips:
        raise TatsError(f"{root} has none of {name}'s videos. docs/benchmarks.md shows the layouts; check --root.")
    missing = Counter(label for label, clip in matches if clip is None)
    return Source(name, clips, benchmark=name, notes=_coverage(benchmark, clips, missing))


def _numbered_by_class(folder: Source) -> bool:
    """SSv2's ids are unique, so the same numbers in many folders are someone's own numbering."""
    copies = Counter(clip.id.rpartition("/")[2] for clip in folder.clips if clip.label)
    return sum(count > 1 for count in copies.values()) > len(copies) / 4


def _coverage(benchmark: Benchmark, clips: Sequence[ClipSource], missing: Counter[str]) -> tuple[str, ...]:
    by_split, by_class = Counter(clip.split for clip in clips), Counter(clip.label for clip in clips)
    published = [f" of {count}" for count in benchmark.videos] if benchmark.videos else [""] * 3
    counts = ", ".join(f"{by_split[split]}{whole} {split}" for split, whole in zip(SPLITS, published, strict=True))
    notes = [f"{benchmark.name} ({benchmark.split_origin}): found {counts} videos."]
    notes += [f"  {label}: {count} of {count + by_class[label]} missing" for label, count in sorted(missing.items())]
    absent = [
        label for labels in benchmark.classes.values() for label in labels if not by_class[label] + missing[label]
    ]
    return (*notes, *([f"  No videos of {some(absent, 200)}"] if absent else []))

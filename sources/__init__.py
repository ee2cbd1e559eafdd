"""Turns what the user names into a list of clips. Decodes no video."""

import os
from pathlib import Path

from tats.errors import TatsError, suggestion
from tats.runtime.durable import Location
from tats.sources.benchmarks import BENCHMARKS, read_benchmark
from tats.sources.clips import ClipSource, Source, printable
from tats.sources.detection_sets import DETECTION_SETS, read_detection_set
from tats.sources.exchange import read_marks
from tats.sources.folder import read_folder
from tats.sources.formats import is_recording, is_video_name
from tats.sources.listing import read_list

__all__ = ["ClipSource", "Source", "read_source"]


def read_source(source: Location, root: Location | None = None, lists: Location | None = None) -> Source:
    """`source` is a folder, a list, marks from another program, one video, or a benchmark with videos below `root`."""
    path = Path(source)
    if source in BENCHMARKS and (root or not path.exists()):
        return read_benchmark(str(source), Path(root or f"data/{source}"), Path(lists) if lists else None)
    if source in DETECTION_SETS and (root or not path.exists()):
        return read_detection_set(str(source), Path(root or f"data/{source}"))
    if root and (path.is_dir() or is_video_name(path.name)):
        raise TatsError(f"--root goes with a list or a benchmark, and {source} is neither. Leave it out.")
    if path.is_dir():
        return read_folder(path)
    if not path.exists():
        names = [*BENCHMARKS, *DETECTION_SETS]
        raise TatsError(
            f"{source} does not exist. Name a folder of videos, a CSV list or a benchmark "
            f"({', '.join(names)}).{suggestion(str(source), names)}"
        )
    if is_recording(str(path)):
        video = os.path.abspath(path)
        return Source(printable(video), (ClipSource(printable(path.name), video),))
    top = Path(root) if root else None
    return read_marks(path, top) or read_list(path, top)

"""How opening a store and planning a rerun grow with the number of clips."""

import os
import time
import uuid
from pathlib import Path

from tats.extract import Execution
from tats.extract.plan import make_plan
from tats.extract.video.opening import read_as
from tats.sources import ClipSource, Source
from tats.sources.fingerprint import stat_of
from tats.store import FeatureSet, index, layout, open_store
from tats.store.files import Files


def index_speed(scratch: Path, clip_count: int) -> dict[str, float]:
    """On a store with a real index, one part per segment, and no arrays."""
    files, sets = Files(scratch / str(clip_count)), [FeatureSet(kind, {"frames": 8}) for kind in ("tracks", "tokens")]
    # Planning looks at each video's stamp, so the clips need files; these are more than it remembers.
    videos = [scratch / f"{number}.mp4" for number in range(4096)]
    for video in videos:
        video.write_bytes(b"0")
    stats = [stat_of(str(video)).columns() | {"read_as": read_as(None)} for video in videos]
    clips = tuple(
        ClipSource(f"{n % 174}/{n}.webm", str(videos[n % len(videos)]), str(n % 174)) for n in range(clip_count)
    )
    source = Source("stand-ins", clips)
    layout.create(files, sets)
    index.write_part(files, layout.CATALOG, index.CATALOG_SCHEMA, make_plan(files, sets, source, clips).catalog_rows)
    for start in range(0, clip_count, Execution.segment_clips):
        shared = {"generation": 1, "segment": uuid.uuid4().hex}
        rows = [
            shared
            | stats[(start + row) % len(stats)]
            | {"id": clip.id, "row": row, "source_sha256": os.urandom(32).hex()}
            for row, clip in enumerate(clips[start : start + Execution.segment_clips])
        ]
        for features in sets:
            index.write_part(files, features.index, index.FEATURE_SCHEMA, rows)

    marks = [time.perf_counter()]
    for features in sets:  # As the end of an extraction does.
        index.read_table(files, features.index, index.FEATURE_SCHEMA, merge=True)
    marks.append(time.perf_counter())
    opened = len(open_store(files.root).ids)
    marks.append(time.perf_counter())
    cached = clip_count - sum(map(len, make_plan(files, sets, source, clips).videos))
    marks.append(time.perf_counter())
    return {
        "clips": min(opened, cached),
        "merge_seconds": marks[1] - marks[0],
        "open_seconds": marks[2] - marks[1],
        "plan_microseconds_per_clip": 1e6 * (marks[3] - marks[2]) / clip_count,
    }

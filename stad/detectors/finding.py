"""Runs any detector over a clip's windows, whether they come from a store or straight from extraction."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from tats.stad.detectors.few_shot import FewShotDetector
from tats.stad.detectors.paper import PaperDetector
from tats.stad.run import Detector
from tats.stad.tubes.actors import find_actors
from tats.stad.tubes.inside import tubes_of
from tats.stad.tubes.trimming import FOR_SCORING, Trim, trimmed_tubes
from tats.stad.tubes.tube import Tube
from tats.store import Clip, Queries, QueryStore, Store

Finder = Detector | FewShotDetector


def scored_window(finder: Finder, window: Queries, clip: Clip | None, encoded: Callable[[], np.ndarray]) -> Any:
    """What `joined_windows` needs of it, which is small."""
    if isinstance(finder, PaperDetector):
        return finder.frame_boxes(window, finder.tiled(window, encoded))
    assert clip is not None
    if isinstance(finder, FewShotDetector):
        return finder.scored(finder.describe(clip, window))
    return finder.scored(window, tubes_of(clip, window, find_actors(window)))


def joined_windows(finder: Finder, clip_id: str, scored: Sequence[Any], trim: Trim) -> tuple[list[Tube], list[Tube]]:
    """A clip's tubes, and the boxes that frame-AP is measured on."""
    if isinstance(finder, PaperDetector):
        tubes, boxes = finder.linked(clip_id, [row for rows in scored for row in rows])
        return [tube for tube in tubes if tube.score >= trim.least_score], boxes
    tubes = trimmed_tubes(clip_id, scored, finder.labels, trim)
    return tubes, tubes


def detect_cached(
    finder: Finder, queries: QueryStore, clips: Store | None, clip_id: str
) -> tuple[list[Tube], list[Tube]]:
    scored = [
        scored_window(finder, queries[name], None if clips is None else clips[name], partial(queries.encoded, name))
        for name in queries.windows[clip_id]
    ]
    return joined_windows(finder, clip_id, scored, FOR_SCORING)

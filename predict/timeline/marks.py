"""Turns examples into the excerpts that events are learnt from."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from math import inf

import numpy as np

from tats.errors import VideoError
from tats.extract.sampling import span_of
from tats.predict.examples import Example, usable_examples
from tats.predict.timeline.describing import Describing
from tats.predict.timeline.excerpts import Excerpt, Span, excerpts_of
from tats.predict.timeline.moments import Described
from tats.runtime.names import name_key
from tats.runtime.progress import note, progress_bar
from tats.sources import ClipSource
from tats.sources.fingerprint import current_sha256

NONE = "none"
"""As a mark's label, it says that its time is none of the classes."""
_MOST_CLIPS_A_CLASS = 30


def means_none(label: str) -> bool:
    return name_key(label) in (NONE, "none of these")


def span_for(example: Example) -> Span:
    label = None if means_none(example.label) else example.label
    return Span(label, example.start or 0, inf if example.end is None else example.end, example.name)


def marked_excerpts(clips: Sequence[ClipSource], describing: Describing) -> tuple[list[Example], list[Excerpt]]:
    """The examples that can be read, and their excerpts."""
    videos, whole = defaultdict(list), Counter[str | None]()
    for clip in clips:
        whole[clip.label] += (is_whole := clip.start_seconds is None and clip.end_seconds is None)
        if not is_whole or whole[clip.label] <= _MOST_CLIPS_A_CLASS:
            videos[clip.path, clip.fps].append(clip)
    excerpts, content, failed = list[Excerpt](), dict[str, str](), dict[str, str]()
    with progress_bar(len(videos), "Examples", "video", show=describing.progress and len(videos) > 9) as bar:
        for (path, fps), own in videos.items():
            try:
                recording, sha256 = describing(path, fps), current_sha256(path)
            except VideoError as error:
                failed |= {clip.id: str(error) for clip in own}
                continue
            note(
                f"The example {own[0].id} is damaged: {recording.extent.loss}.",
                show=describing.progress and bool(recording.extent.loss),
            )
            failed |= {clip.id: reason for clip in own if (reason := _beyond(recording, clip))}
            content |= {clip.id: sha256 for clip in own}
            if added := [Example.of(clip, sha256) for clip in own if clip.id not in failed]:
                excerpts = with_examples(excerpts, added, recording)
            bar.update()
    chosen = [clip for own in videos.values() for clip in own]
    return usable_examples(chosen, content, failed, progress=describing.progress), excerpts


def _beyond(recording: Described, clip: ClipSource) -> str | None:
    try:
        span_of(np.arange(0, recording.extent.seconds, 0.02), clip.start_seconds, clip.end_seconds)
    except VideoError as error:
        return str(error)
    return None


def with_examples(excerpts: Sequence[Excerpt], added: Sequence[Example], recording: Described) -> list[Excerpt]:
    """They are all of this one recording."""
    name = added[0].recording
    before = [excerpt for excerpt in excerpts if excerpt.recording == name]
    spans = dict.fromkeys([*(span for excerpt in before for span in excerpt.spans), *map(span_for, added)])
    known = tuple({span: None for excerpt in before for span in excerpt.known})
    new = [replace(excerpt, known=known) for excerpt in excerpts_of(name, recording, [*spans])]
    return [*(excerpt for excerpt in excerpts if excerpt.recording != name), *new]


def without_examples(excerpts: Sequence[Excerpt], names: set[str]) -> list[Excerpt]:
    left = [
        replace(
            excerpt,
            spans=tuple(span for span in excerpt.spans if span.example not in names),
            known=(*excerpt.known, *(Span(None, one.start, one.end) for one in excerpt.spans if one.example in names)),
        )
        for excerpt in excerpts
    ]
    marked = {excerpt.recording for excerpt in left if excerpt.spans}
    return [excerpt for excerpt in left if excerpt.recording in marked]

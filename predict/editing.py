"""Adds an example to what a recogniser knows, or takes one out, and reads none of the others again."""

from __future__ import annotations

import hashlib
import os
from contextlib import closing
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from tats.errors import TatsError, suggestion
from tats.predict.examples import MOST_EXAMPLES, Example, named_apart, refuse_two_labels
from tats.predict.fitting import describing_for, with_texts
from tats.predict.knowledge import Knowledge
from tats.predict.timeline.marks import with_examples, without_examples
from tats.runtime.durable import Location
from tats.runtime.names import Names, name_key, tidied
from tats.sources import ClipSource
from tats.sources.clips import printable, window_id
from tats.sources.fingerprint import current_sha256

if TYPE_CHECKING:
    from tats.predict.clips.embedding import Embedder


def added(
    known: Knowledge,
    embedder: Embedder,
    video: Location | np.ndarray,
    label: str,
    interval: tuple[float | None, float | None],
    fps: float,
) -> Knowledge:
    if known.vectors is None or known.motion is None or len(known.examples) >= MOST_EXAMPLES:
        raise TatsError(f"A recogniser takes more examples if it has 1 to {MOST_EXAMPLES - 1:,}. Fit a new one.")
    if not (label := Names([*known.shown, *known.only_named]).find(label) or tidied(label)):
        raise TatsError("The label is empty. Name the example's action.")
    in_memory, (start, end) = not isinstance(video, str | os.PathLike), interval
    if (in_memory and interval != (None, None)) or not 0 <= (start or 0) < (np.inf if end is None else end):
        raise TatsError(f"The interval is {start} to {end}; give rising seconds, and only with a file.")
    path = "frames" if isinstance(video, np.ndarray) or in_memory else os.path.abspath(video)
    clip = ClipSource(window_id(printable(path), start, end), path, label, start_seconds=start, end_seconds=end)
    (clip,) = named_apart([clip], (example.name for example in known.examples))
    if in_memory:
        frames = np.ascontiguousarray(video)
        embedded, sha256 = embedder.of_frames(frames, fps), hashlib.sha256(frames.data).hexdigest()
    else:
        ((_, made),) = embedder.of_files([clip], progress=False)
        if isinstance(made, str):
            raise TatsError(f"{path} cannot be an example: {made}.")
        embedded, sha256 = made, current_sha256(path)
    example = replace(Example.of(clip, sha256), path=None if in_memory else printable(path))
    refuse_two_labels(examples := [*known.examples, example])
    excerpts = known.excerpts
    if not known.no_events:
        with closing(describing_for(known)) as describing:
            recording = describing.of_frames(frames, fps) if in_memory else describing(path)
        excerpts = with_examples(excerpts, [example], recording)
    more = replace(
        known,
        examples=examples,
        only_named=[name for name in known.only_named if name != label],
        vectors=np.concatenate([known.vectors, embedded.vectors.half().cpu().numpy()]),
        motion=np.concatenate([known.motion, embedded.motion]),
        excerpts=excerpts,
    )
    return more if label in known.shown else with_texts(more)


def removed(known: Knowledge, name: str) -> Knowledge:
    gone = {one.name for one in known.examples if name_key(name) in (name_key(one.name), name_key(one.label))}
    if not gone or known.vectors is None or known.motion is None:
        names = [*known.shown, *(example.name for example in known.examples)]
        raise TatsError(f"No example or class with examples is called {name!r}.{suggestion(name, names)}")
    if not any(kept := [example.name not in gone for example in known.examples]):
        raise TatsError(f"Without {name!r} there would be no example. Add another first.")
    fewer = replace(
        known,
        examples=[example for example in known.examples if example.name not in gone],
        vectors=known.vectors[kept],
        motion=known.motion[kept],
        excerpts=without_examples(known.excerpts, gone),
    )
    lost = [place for place, label in enumerate(known.shown) if label not in fewer.shown]
    return fewer if known.texts is None else replace(fewer, texts=np.delete(known.texts, lost, axis=0))

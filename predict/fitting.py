"""Learns a recogniser's two parts from examples: whole clips, and the moments that events are made of.

torch is imported only where it is needed, so that events from cached recordings need none.
"""

import os
from collections.abc import Sequence
from contextlib import closing
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

from tats.errors import TatsError
from tats.extract import extract
from tats.predict.by_name import listed_classes, require_words
from tats.predict.examples import (
    Example,
    Examples,
    cached_examples,
    is_store,
    read_examples,
    refuse_two_labels,
    short_name,
)
from tats.predict.knowledge import Knowledge
from tats.predict.setup import Setup
from tats.predict.timeline.describing import NEEDS_PICTURES, Describing
from tats.predict.timeline.marks import marked_excerpts
from tats.predict.timeline.scoring import MomentScorer
from tats.runtime.durable import Location, listed
from tats.runtime.names import name_key
from tats.sources import Source
from tats.store import Store, open_store

_NOTHING = "doing nothing"


@dataclass(frozen=True)
class ExampleSet:
    """What the user gave, before any of it is extracted."""

    start: Knowledge
    source: Source | None
    store: Store | None

    @classmethod
    def read(
        cls,
        examples: Examples | None,
        classes: str | Sequence[str] | None = None,
        *,
        run: Location | None = None,
        names: bool = True,
        root: Location | None = None,
        progress: bool = False,
        **options: Any,
    ) -> "ExampleSet":
        """`options` are backbone, tracker, tracker_dir and device."""
        named = listed_classes(classes)
        if not examples and not named:
            raise TatsError('Say what to look for: --examples with clips or marks of each action, or --classes "a,b".')
        if run and not examples:
            raise TatsError("--run needs --examples. With names alone, leave it out.")
        source = read_examples(examples, root, progress=progress) if examples else None
        shown = sorted({str(clip.label) for clip in source.clips}) if source else []
        if only_named := [name for name in named if name_key(name) not in set(map(name_key, shown))]:
            require_words(only_named, shown)
        store = open_store(listed(examples)[0]) if examples and is_store(examples) else None
        setup = Setup.of(run or store, names_alone=not examples, **options)
        if store:
            setup = replace(setup, expected=[*setup.expected, store.tracks, store.tokens])
        return cls(Knowledge(setup, only_named=only_named, names=names), source, store)

    @property
    def files(self) -> list[str]:
        """No output may replace these."""
        return [*self.source.name.split("\n"), *(clip.path for clip in self.source.clips)] if self.source else []

    def for_clips(self, *, progress: bool) -> Knowledge:
        if not self.source:
            return with_texts(self.start)
        setup, store = self.start.setup, self.store
        setup.stages  # noqa: B018  Refuses other settings than a run's before any work.
        if store:
            examples, ids = list(map(Example.of, self.source.clips, store.column("source_sha256"))), store.ids
        else:
            options: dict[str, Any] = asdict(setup.settings)
            options |= {"device": setup.device, "prune": True, "overwrite": True}
            into = partial(extract, progress=progress, **options)
            store, examples = cached_examples(self.source, into, progress=progress)
            ids = [example.name for example in examples]
        refuse_two_labels(examples)
        from tats.predict.clips.embedding import Embedder

        embedded = Embedder(setup).of_clips(map(store.__getitem__, ids))
        vectors = embedded.vectors.half().cpu().numpy()
        return with_texts(replace(self.start, examples=examples, vectors=vectors, motion=embedded.motion))

    def why_no_events(self) -> str | None:
        if self.start.setup.moment_encoders(reading=False)[0].family.takes_clips:
            return NEEDS_PICTURES
        if self.store and not all(os.path.exists(path) for path in set(self.store.column("path"))):
            return "events are learnt from videos, and its store's had moved. Fit it from the videos."
        return None

    def for_events(self, knowledge: Knowledge | None = None, *, progress: bool) -> Knowledge:
        """Adds to what is known of the clips, if anything is."""
        known = knowledge or self.start
        if not self.source:
            return knowledge or with_texts(known)
        usable = {example.name for example in known.examples}
        clips = [clip for clip in self.source.clips if short_name(clip) in usable or not knowledge]
        with closing(describing_for(known, progress=progress)) as describing:
            examples, excerpts = marked_excerpts(clips, describing)
        known = replace(known, examples=known.examples or examples, excerpts=excerpts)
        return with_texts(known) if known.only_named and not knowledge else known


def with_texts(knowledge: Knowledge) -> Knowledge:
    from tats.models.names import name_vectors, readers

    encoders, named = knowledge.setup.pooled_encoders, knowledge.only_named
    if not named and not (knowledge.names and readers(encoders)):
        return knowledge
    labels = [*knowledge.shown, *named, *[_NOTHING] * bool(named)]
    return replace(knowledge, texts=name_vectors(labels, encoders, trusted=bool(named)).numpy())


def describing_for(knowledge: Knowledge, *, progress: bool = False) -> Describing:
    if knowledge.no_events:
        raise TatsError(f"This recogniser labels clips, and finds no events: {knowledge.no_events}")
    setup = knowledge.setup
    return Describing(setup.moment_encoders(reading=bool(knowledge.only_named)), setup.device, progress)


def scorer_for(knowledge: Knowledge) -> MomentScorer:
    marked = {span.label for excerpt in knowledge.excerpts for span in excerpt.spans}
    if not marked - {None} and not knowledge.only_named:
        raise TatsError('Every mark says "none". Mark an event of a class too.')
    texts = knowledge.texts
    if texts is not None and knowledge.only_named:
        rows = [label in marked for label in knowledge.shown] + [True] * (len(knowledge.only_named) + 1)
        texts = texts[rows][:, texts.any(axis=0)]  # An encoder that reads no text is not run on moments.
    return MomentScorer(knowledge.excerpts, knowledge.only_named, texts)

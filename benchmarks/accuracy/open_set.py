"""Whether the recogniser's scores mean what they say, and how well it refuses actions that it was not shown."""

import numpy as np
import torch

from benchmarks.data.suite import ClipSet
from tats.models.encoders import pooled_encoders
from tats.models.stillness import Stir
from tats.predict.clips.comparing import Comparer, Embedded
from tats.predict.examples import Example
from tats.train.run import untrained_model
from tats.train.scoring import embed_clips

_DRAWS, _SHOTS, _BINS = 40, 5, 10


def open_set(clips: ClipSet) -> tuple[float, float, float]:
    """In percent. All the set's classes meet, and no query shares a group with an example."""
    store, classes = clips.store, [label for contest in clips.contests for label in contest]
    rows = [row for row in zip(store.ids, store.labels, store.column("group"), strict=True) if row[1] in classes]
    ids, labels, groups = (
        np.array(column) for column in zip(*((i, label, g or i) for i, label, g in rows), strict=True)
    )
    model = untrained_model(store.tokens, pooled_encoders(store)[-1:])
    vectors = embed_clips(store, ids.tolist(), model, torch.device("cpu"))
    stirs = [Stir.of(store[clip_id]) for clip_id in ids.tolist()]
    confidence, right, kept, refused = [], [], [], []
    for rng in map(np.random.default_rng, range(_DRAWS)):
        known = rng.permutation(classes)[round(len(classes) / 3) :]
        names, numbers = np.unique(groups, return_inverse=True)
        order = np.argsort(rng.permutation(len(names))[numbers] + rng.random(len(ids)) / 2)
        shown = np.concatenate([order[labels[order] == label][:_SHOTS] for label in known])
        asked = np.flatnonzero(~np.isin(groups, groups[shown]))
        examples = [Example(ids[place], labels[place], groups[place]) for place in shown]
        comparer = Comparer(model, examples, Embedded(vectors[shown], [stirs[place] for place in shown]))
        query = Embedded(vectors[asked], [stirs[place] for place in asked])
        answers = (comparer(query, allow_none=allowed) for allowed in (False, True)) if len(asked) else ([], [])
        for label, closed, allowed in zip(labels[asked], *answers, strict=True):
            if label in known:
                confidence.append(max((closed.scores or {}).values()))
                right.append(closed.label == label)
                kept += [allowed.label == label] * right[-1]
            else:
                refused.append(allowed.label is None)
    bins = (np.array(confidence) * _BINS).astype(int).clip(max=_BINS - 1)
    error = np.abs(np.bincount(bins, np.subtract(confidence, right))).sum() / len(right)
    return 100 * float(error), 100 * float(np.mean(kept)), 100 * float(np.mean(refused))

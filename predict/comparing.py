"""Scores each new clip against the examples and the class names, on its own."""

from collections.abc import Sequence

import torch

from tats.models.model import FewShotModel
from tats.models.names import name_vectors, readers
from tats.predict.prediction import Prediction
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.train.scoring import all_similarities

# The more alike the examples of different classes already are, the more a match must add.
_LEAST_MATCH, _MATCH_PER_UNRELATED = 0.05, 0.4


def ranked(classes: Sequence[str], scores: Sequence[float]) -> dict[str, float]:
    return dict(sorted(zip(classes, scores, strict=True), key=lambda entry: -entry[1]))


@torch.no_grad()
def label_clips(
    model: FewShotModel,
    query: torch.Tensor,
    support: torch.Tensor,
    examples: Sequence[ClipSource],
    only_named: Sequence[str],
    *,
    names: bool,
    allow_none: bool,
    threshold: float | None,
) -> list[Prediction]:
    """The classes that are `only_named` get what the text alone gives them, and the examples divide the rest."""
    classes = sorted({str(clip.label) for clip in examples})
    support_class = torch.tensor([classes.index(str(clip.label)) for clip in examples], device=support.device)
    across, among = (all_similarities(model, clips, support)[None] for clips in (query, support))
    logits, by_text = model.logits(across, among, support_class), query[:, :0]
    if only_named or (names and readers(model.encoders)):
        texts = name_vectors([*classes, *only_named], model.encoders, trusted=bool(only_named)).to(query.device)
        of_queries, of_supports = (clips[None, :, -texts.shape[1] :] @ texts.T for clips in (query, support))
        by_text = of_queries[0].softmax(dim=1)[:, len(classes) :]
        logits += names * model.named(of_queries[..., : len(classes)], of_supports[..., : len(classes)], support_class)
    scores = torch.cat([logits[0].softmax(dim=1) * (1 - by_text.sum(dim=1, keepdim=True)), by_text], dim=1)

    across, among = model.likeness(across, among, support_class)
    unrelated = among[0][support_class[:, None] != support_class].mean()
    if allow_none and threshold is None:
        threshold = max(_LEAST_MATCH, _MATCH_PER_UNRELATED * float(unrelated))
    similarity, nearest = across[0].max(dim=1)
    matches = (similarity - unrelated) / (among[0].diagonal()[nearest] - unrelated).clamp_min(1e-6)
    matches = matches.clamp(-1, 1)  # Where all the examples are nearly alike, the scale is tiny.
    predictions = []
    for row, example, match in zip(scores.tolist(), nearest.tolist(), matches.tolist(), strict=True):
        best = next(iter(by_class := ranked([*classes, *only_named], row)))
        label = None if threshold is not None and match < threshold and best in classes else best
        predictions.append(Prediction("", label, by_class, printable(examples[example].path), round(match, 3)))
    return predictions

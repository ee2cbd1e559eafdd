"""Scores each new clip against the examples, on its own."""

from collections.abc import Sequence

import torch

from tats.predict.prediction import Prediction
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.train.model import FewShotModel
from tats.train.scoring import all_similarities

# The more alike the examples of different classes already are, the more a match must add.
_LEAST_MATCH, _MATCH_PER_UNRELATED = 0.05, 0.4


@torch.no_grad()
def label_clips(
    model: FewShotModel,
    query: torch.Tensor,
    support: torch.Tensor,
    examples: Sequence[ClipSource],
    allow_none: bool,
    threshold: float | None,
) -> list[Prediction]:
    classes = sorted({str(clip.label) for clip in examples})
    support_class = torch.tensor([classes.index(str(clip.label)) for clip in examples], device=support.device)
    across, among = (all_similarities(model, clips, support)[None] for clips in (query, support))
    across, among = model.combine(across, among, support_class)
    scores = model.logits(across, among, support_class)[0].softmax(dim=1).cpu()
    unrelated = among[0][support_class[:, None] != support_class].mean()
    if allow_none and threshold is None:
        threshold = max(_LEAST_MATCH, _MATCH_PER_UNRELATED * float(unrelated))
    similarity, nearest = across[0].max(dim=1)
    matches = (similarity - unrelated) / (among[0].diagonal().mean() - unrelated).clamp_min(1e-6)
    matches = matches.clamp(-1, 1)  # Where all the examples are nearly alike, the scale is tiny.
    predictions = []
    for row, example, match in zip(scores.tolist(), nearest.tolist(), matches.tolist(), strict=True):
        ranked = dict(sorted(zip(classes, row, strict=True), key=lambda entry: -entry[1]))
        label = None if threshold is not None and match < threshold else next(iter(ranked))
        predictions.append(Prediction("", label, ranked, printable(examples[example].path), round(match, 3)))
    return predictions

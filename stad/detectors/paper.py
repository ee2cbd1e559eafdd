"""The paper's detector: a temporal shift, new class and box heads on DETR's queries, and linking by overlap.

Shapes: B clips, T frames, F key frames, N queries, D channels, C classes.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import nn

from tats.errors import TatsError
from tats.extract.pixels import quantised
from tats.models.model import compute_dtype
from tats.runtime.hardware import autocast
from tats.sources import ClipSource
from tats.stad.detectors.detector import Found, Window
from tats.stad.detr.model import load_detr
from tats.stad.detr.network import Decoder, unmoved
from tats.stad.detr.shift import match_queries, shift, tiles, untiled
from tats.stad.detr.stage import SHIFT_FRACTIONS, find_detector
from tats.stad.settings import DetectorRecipe
from tats.stad.tubes.linking import Step, link
from tats.stad.tubes.trimming import Trim
from tats.stad.tubes.tube import Tube, to_pixels
from tats.store import FeatureSet, Queries

# ACT's values.
_BOXES_PER_FRAME, _LEAST_SCORE, _LEAST_OVERLAP, _MOST_SKIPPED, _FEWEST_FRAMES = 10, 0.01, 0.2, 4, 15


@dataclass(frozen=True)
class Tiles:
    """A window as 8-frame clips, as far as it is the same in every training step."""

    codes: torch.Tensor
    """int8: queries [B, T, N, D], or the encoder's output [B, T, rows, cols, D] if the decoder is trained."""
    scale: torch.Tensor
    following: torch.Tensor | None


def pretrained_decoder(queries: FeatureSet) -> Decoder:
    """The decoder that made the cached queries."""
    detector = find_detector(queries.origin["detector"])
    if detector.sha256 != queries.settings["detector_sha256"]:
        raise TatsError(f"{detector.name} has other weights than the queries were made with. Extract them again.")
    return load_detr(detector).decoder


class PaperDetector(nn.Module):
    least_score = 0.1

    def __init__(self, recipe: DetectorRecipe, labels: Sequence[str], channels: int, decoder: Decoder | None) -> None:
        super().__init__()
        self.recipe, self.labels = recipe, list(labels)
        self.decoder = decoder.requires_grad_(recipe.train_decoder) if decoder else None
        self.classes = nn.Linear(channels, len(labels) + 1)
        self.hidden = nn.Sequential(nn.Linear(channels, channels), nn.ReLU(), nn.Linear(channels, channels), nn.ReLU())
        self.place = nn.Linear(channels, 4)
        self._shift = partial(shift, fraction=SHIFT_FRACTIONS[recipe.shift_fraction])

    @property
    def device(self) -> torch.device:
        return self.place.weight.device

    def boxes(self, queries: torch.Tensor) -> torch.Tensor:
        with autocast(self.device, compute_dtype(self.device)):
            hidden = self.hidden(queries)
        return self.place(hidden.float()).sigmoid()

    def _replay(self, encoded: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        assert self.decoder
        with autocast(self.device, compute_dtype(self.device)):
            queries = self.decoder(encoded, self._shift if self.recipe.shift.startswith("decoder") else unmoved).float()
        return queries, torch.stack([match_queries(clip) for clip in queries])

    @torch.no_grad()
    def tiled(self, window: Queries, encoder_output: Callable[[], np.ndarray]) -> Tiles:
        frames = tiles(len(window.frame_indices))
        if not self.decoder:
            codes, scale, following = (
                torch.from_numpy(a[frames]) for a in (window.codes, window.scale, window.following)
            )
            return Tiles(codes, scale, following.long())
        encoded = torch.from_numpy(encoder_output()[frames])
        if self.recipe.train_decoder:
            return Tiles(*quantised(encoded), None)
        queries, following = self._replay(encoded.to(self.device))
        return Tiles(*quantised(queries.cpu()), following.cpu())

    def shifted(self, window: Tiles, clips: slice = slice(None)) -> torch.Tensor:
        """The heads' input [B, T, N, D]."""
        stored = window.codes[clips].to(self.device) * window.scale[clips, ..., None].to(self.device)
        queries, following = self._replay(stored) if window.following is None else (stored, window.following[clips])
        if self.recipe.shift in ("none", "decoder"):
            return queries
        return self._shift(queries, following=None if self.recipe.shift == "unmatched" else following.to(self.device))

    @torch.no_grad()
    def frame_boxes(self, window: Queries, tiled: Tiles) -> list[tuple[int, np.ndarray, np.ndarray, np.ndarray]]:
        """(frame from 1, classes, scores, corners) of each key frame's best queries, each with its best class."""
        queries = untiled(self.shifted(tiled), len(window.frame_indices))
        scores, classes = self.classes(queries).softmax(dim=-1)[..., :-1].max(dim=-1)
        scores, best = scores.topk(min(_BOXES_PER_FRAME, scores.shape[1]))
        boxes = self.boxes(queries.take_along_dim(best[..., None], dim=1))
        columns = (
            classes.gather(1, best).cpu().numpy(),
            scores.cpu().numpy(),
            to_pixels(boxes.cpu().numpy(), window.size),
        )
        return [
            (frame + 1, *(column[row][columns[1][row] >= _LEAST_SCORE] for column in columns))
            for row, frame in enumerate(window.frame_indices.tolist())
        ]

    def find(self, video: ClipSource, windows: Iterable[Window], trim: Trim) -> Found:
        rows = [row for one in windows for row in self.frame_boxes(one.queries, self.tiled(one.queries, one.encoded))]
        tubes, boxes = self.linked(video.id, rows)
        return Found([tube for tube in tubes if tube.score >= trim.least_score], boxes)

    def linked(
        self, clip_id: str, rows: Sequence[tuple[int, np.ndarray, np.ndarray, np.ndarray]]
    ) -> tuple[list[Tube], list[Tube]]:
        """The tubes that last, and every box: frame-AP is measured before linking."""
        frames = np.array([row[0] for row in rows])
        tubes, every_box = [], []
        for number in np.unique(np.concatenate([row[1] for row in rows])):
            steps = [Step(boxes[c == number], boxes[c == number], scores[c == number]) for _, c, scores, boxes in rows]
            for track in link(steps, _LEAST_OVERLAP, _MOST_SKIPPED):
                boxes = np.stack([steps[step].starts[which] for step, which in track])
                scores = np.array([steps[step].scores[which] for step, which in track])
                tube = Tube(clip_id, self.labels[number], frames[[step for step, _ in track]], boxes, scores)
                every_box.append(tube if len(frames) == frames[-1] - frames[0] + 1 else tube.gapless())
                if tube.frames[-1] - tube.frames[0] + 1 >= min(_FEWEST_FRAMES, frames[-1] - frames[0] + 1):
                    tubes.append(tube.gapless())
        return tubes, every_box

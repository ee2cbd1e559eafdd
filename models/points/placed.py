"""TATs together with where their points are: what other people's models are given.

Shapes: B clips, T frames, N point slots, D channels.
"""

from dataclasses import dataclass

import numpy as np
import torch

from tats.models.points.selection import PointSettings, select_points
from tats.models.points.tokens import Tats, gather, grid_cells, track_cells
from tats.store import Clip


@dataclass(frozen=True)
class PlacedTats(Tats):
    xy: torch.Tensor  # [B, T, N, 2], in fractions of the frame's width and height
    visible: torch.Tensor  # bool [B, T, N]

    def as_dict(self) -> dict[str, torch.Tensor]:
        return {"tokens": self.tokens(), "xy": self.xy, "visible": self.visible, "live": self.live}


def placed_tats(clip: Clip, settings: PointSettings, rng: np.random.Generator) -> PlacedTats:
    """Tokens are zero where their point is not live. With no points, the patches' centres stand in."""
    if settings.points:
        points = select_points(clip, settings, rng)
        cells, live = track_cells(clip, points, settings.points)
        filled = np.resize(points, settings.points)
        sizes = np.tile(np.array(clip.size, np.float32), (len(filled), 1))  # Broadcasting a pair is far slower.
        xy, visible = clip.tracks.take(filled, axis=1) / sizes, clip.visible.take(filled, axis=1) & live
    else:
        cells, live = grid_cells(clip)
        (_, rows, cols), (corner, extent) = clip.scale.shape, np.reshape(clip.region, (2, 2))
        xy, visible = corner + extent * (np.stack([cells % cols, cells // cols], -1) + 0.5) / (cols, rows), live.copy()
    tats = gather(clip, cells, live)
    places = (torch.from_numpy(np.ascontiguousarray(array)) for array in (xy.astype(np.float32), visible))
    return PlacedTats(tats.codes, tats.scale * tats.live, tats.cells, tats.live, *places)


def blank_placed(clips: int, frames: int, slots: int, channels: int) -> PlacedTats:
    """A batch in which every token is ones. It shows what shapes a model answers with."""
    ones = torch.ones(clips, frames, slots)
    codes = torch.ones(*ones.shape, channels, dtype=torch.int8)
    return PlacedTats(codes, ones, 0 * ones.long(), ones.bool(), torch.zeros(*ones.shape, 2), ones.bool())

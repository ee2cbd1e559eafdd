"""The built-in tracker: it measures each step between frames once, then carries every clip's points through theirs.

Shapes: B clips, L frames to a clip, N points. Positions in and out are fractions of the frame.
"""

from collections.abc import Iterator

import numpy as np
import torch

from tats.extract.device import upload
from tats.extract.trackers.following import Points
from tats.extract.trackers.steps import Steps, measure_steps

CPU_PAIRS, GPU_PAIRS = 11, 2048


class Tracking:
    """The same seeds in each clip. Frames may come in stretches, each starting on the last of the one before."""

    def __init__(self, seeds: np.ndarray, births: np.ndarray, device: torch.device) -> None:
        """`seeds` [N, 2] are born on the frames `births` [N], which rise."""
        self._seeds, self._births = upload(np.float32(2) * seeds.T - 1, device), births
        self._points: Points | None = None
        self._born = self._frame = 0

    def follow(
        self, frames: torch.Tensor, rows: np.ndarray, steps: Steps, pairs: np.ndarray
    ) -> Iterator[tuple[torch.Tensor, torch.Tensor]]:
        """xy [B, 2, n] and visible [B, n] of the n points born so far, on each of the frames `rows` [B, L].

        `pairs` [B, L - 1] says which of `steps` leads to each but the first.
        """
        device_rows, device_pairs = (upload(np.ascontiguousarray(table.T), frames.device) for table in (rows, pairs))
        for number, frame_rows in enumerate(device_rows):
            current = frames.index_select(0, frame_rows)
            self._frame += number > 0
            if self._points and number:
                step = steps[device_pairs[number - 1]]
                if not current.is_cpu or step.changed.any():
                    self._points = self._points.advanced(current, step)
            if (born := int(np.searchsorted(self._births, self._frame, side="right"))) > self._born:
                new = Points.seeded(current, self._seeds[:, self._born : born].expand(len(rows), -1, -1))
                self._points, self._born = self._points.joined(new) if self._points else new, born
            if self._points:
                yield self._points.xy, self._points.visible[:, 0]
            else:
                yield self._seeds[:, :0].expand(len(rows), -1, -1), current.new_zeros(len(rows), 0, dtype=torch.bool)

    def completed(self, moments: list[tuple[torch.Tensor, torch.Tensor]]) -> tuple[torch.Tensor, torch.Tensor]:
        """xy [B, L, 2, N] and visible [B, L, N] from what `follow` gave. An unborn point waits at its seed."""
        xy = self._seeds.repeat(len(moments[0][0]), len(moments), 1, 1)
        visible = torch.zeros_like(xy[:, :, 0], dtype=torch.bool)
        for number, (places, seen) in enumerate(moments):
            xy[:, number, :, : seen.shape[1]], visible[:, number, : seen.shape[1]] = places, seen
        return xy.add_(1).div_(2), visible


def distinct_steps(
    frames: torch.Tensor, before: np.ndarray, after: np.ndarray, at_once: int, *, coarse: bool
) -> tuple[Steps, np.ndarray]:
    """The steps between the rows `before` and `after` of `frames`, each once, and which is whose."""
    # All that go nowhere are the same step.
    keys, pairs = np.unique(np.where(before == after, 0, before * len(frames) + after), return_inverse=True)
    ends = upload(np.column_stack(np.divmod(keys, len(frames))), frames.device)
    return measure_steps(frames, ends, at_once, coarse=coarse), pairs.reshape(before.shape)

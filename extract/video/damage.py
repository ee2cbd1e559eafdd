"""What a damaged file has lost, and which of its clips are still worth having."""

from dataclasses import dataclass, field

import numpy as np

from tats.errors import VideoError

_MOST_HARMED_SHARE = 1 / 3
_REORDERED_FRAMES = 4


@dataclass
class Damage:
    cut_off: str | None = None
    """Why the file ends early."""
    lost_seconds: set[float] = field(default_factory=set)
    """The times of frames that cannot be decoded. Filled in as decoding goes."""
    blemished_seconds: set[float] = field(default_factory=set)
    """Of those from a loss to the next key frame, which may be built on what was lost."""

    def reaches_cut(self, seconds: np.ndarray, end_seconds: float | None) -> bool:
        """`seconds` has the time of every frame that is there."""
        whole_until = seconds[max(0, len(seconds) - _REORDERED_FRAMES)]
        return self.cut_off is not None and (end_seconds is None or end_seconds > whole_until)

    def loss(self, start_seconds: float | None, end_seconds: float | None, frame_count: int) -> str | None:
        """What a clip with so many decoded frames lacks. Raises VideoError if that is too much."""
        start, end = (start_seconds or 0) - 1e-6, np.inf if end_seconds is None else end_seconds - 1e-6
        lost, blemished = (
            [at for at in times if start <= at < end] for times in (self.lost_seconds, self.blemished_seconds)
        )
        if not lost and not blemished:
            return None
        total = frame_count + len(lost)
        loss = f"from {min(lost + blemished):.2f} s, {len(lost)} of its {total} frames cannot be decoded"
        loss += f" and {len(blemished)} may be blemished" if blemished else ""
        if len(lost) + len(blemished) > _MOST_HARMED_SHARE * total:
            raise VideoError(f"it is damaged: {loss}; copy it again, or list windows that avoid them")
        return loss

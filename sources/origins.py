"""The one meaning of "the same footage": clips that overlap in videos of equal bytes, or that have one group."""

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from tats.runtime.names import name_key

_UCF_NAME = re.compile(r"v_[A-Za-z]+_(g\d\d)_c\d\d")
_HMDB_TAGS = r"_[fhul]_[cn]m_np\d+_(?:fr|ba|le|ri)_(?:goo|med|bad)_\d+"
_ROUNDING_SECONDS = 1e-6


def source_video(label: str, clip_id: str) -> str | None:
    """What clips that were cut from one video share, where they are named as in UCF101, HMDB51 or JHMDB."""
    name = clip_id.rpartition("/")[2]
    if ucf := _UCF_NAME.match(name):
        return f"{label}_{ucf[1]}"
    hmdb = re.match(f"(.+?)(?:_{re.escape(label)})?{_HMDB_TAGS}", name, re.IGNORECASE) if "_np" in name else None
    return hmdb[1] if hmdb else None


@dataclass(frozen=True)
class Origins:
    """Where each of some clips comes from."""

    video: np.ndarray
    """Equal for equal bytes."""
    start_seconds: np.ndarray
    end_seconds: np.ndarray
    group: np.ndarray
    """-1 for none."""

    @classmethod
    def of(
        cls,
        contents: Sequence[Hashable],
        starts: Sequence[float | None],
        ends: Sequence[float | None],
        groups: Sequence[str | None] | None = None,
    ) -> "Origins":
        return cls(
            _numbered(contents),
            np.array([start or 0 for start in starts], float),
            np.array([np.inf if end is None else end for end in ends], float),
            _numbered([group and name_key(group) for group in groups or [None] * len(contents)]),
        )

    def __getitem__(self, positions: Sequence[int] | np.ndarray) -> "Origins":
        return Origins(*(column[np.asarray(positions, np.int64)] for column in vars(self).values()))

    def overlap_seconds(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Of the clips at these positions, which broadcast. Not above 0 for none."""
        end = np.minimum(self.end_seconds[first], self.end_seconds[second])
        start = np.maximum(self.start_seconds[first], self.start_seconds[second])
        return np.where(self.video[first] == self.video[second], end - start - _ROUNDING_SECONDS, 0)

    def shared(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        one_group = (self.group[first] == self.group[second]) & (self.group[first] >= 0)
        return np.asarray(one_group | (self.overlap_seconds(first, second) > 0))

    def family(self, clips: np.ndarray) -> np.ndarray:
        """A number for each clip's group, or else its video."""
        return np.where(self.group[clips] < 0, self.video[clips], self.group[clips])

    def crossings(self, sides: Sequence[Hashable], least_share: float = 0) -> list[tuple[int, int]]:
        """Pairs of clips on different `sides` that overlap, by more than this share of the shorter one.

        Every clip that overlaps an earlier one of another side is in some pair. Clips whose side is None are left out.
        """
        pairs = []
        furthest: dict[int, dict[Hashable, int]] = defaultdict(dict)
        lengths, repeated = self.end_seconds - self.start_seconds, np.bincount(self.video)[self.video] > 1
        for clip in np.argsort(self.start_seconds, kind="stable"):
            if repeated[clip] and sides[clip] is not None:
                before = furthest[self.video[clip]]
                for side, other in before.items():
                    overlap, shorter = self.overlap_seconds(clip, np.asarray(other)), min(lengths[[clip, other]])
                    if side != sides[clip] and (overlap == np.inf or overlap / shorter > least_share):
                        pairs.append((other, int(clip)))
                if sides[clip] not in before or self.end_seconds[clip] > self.end_seconds[before[sides[clip]]]:
                    before[sides[clip]] = int(clip)
        return pairs

    def distinct_count(self) -> int:
        """The most clips that can be chosen with no two overlapping."""
        count, reached = 0, dict[int, float]()
        for clip in np.argsort(self.end_seconds).tolist():
            if self.start_seconds[clip] + _ROUNDING_SECONDS >= reached.get(self.video[clip], 0):
                count, reached[self.video[clip]] = count + 1, self.end_seconds[clip]
        return count


def _numbered(keys: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(key, len(numbers)) if key else -1 for key in keys], np.int64)

"""What to extract, and where to run it."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any

from tats.errors import TatsError, require_choice, require_range
from tats.runtime.durable import listed
from tats.store.layout import FeatureSet


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that changes the stored values. Other settings make another feature set."""

    backbone: str | Sequence[str] = "dinov2-base"
    """One or several: a short name such as dinov2-small or siglip2-base, a Hugging Face id or a folder."""
    tracker: str = "flow"
    """flow, flow-fast, cotracker2, cotracker3, tapir, npz, or module:callable."""
    tracker_dir: str | None = None
    """An upstream tracker's weights and perhaps its code, or the .npz files."""
    tracks_folder: str | None = None
    """What a store calls the folder of .npz files; by default its name."""
    decoder: str = "pyav"
    frames: int = 8
    grid: int = 16
    image_size: int | None = None
    """The side of the first backbone's input; by default its own, and 224 for DINOv2."""
    precision: str = "auto"
    """auto uses 16-bit or 8-bit products where they pay, and may approximate on a CPU; float32 does neither."""

    def __post_init__(self) -> None:
        require_range("--frames", self.frames, 2, 64)
        require_range("--grid", self.grid, 2, 32)
        if self.image_size is not None:
            require_range("--image-size", self.image_size, 28, 1036)
        if not self.backbones:
            raise TatsError("There is no backbone. Name at least one, such as dinov2-base.")
        require_choice("--decoder", self.decoder, ("pyav", "decord"))
        if self.decoder == "decord" and find_spec("decord") is None:
            raise TatsError("--decoder decord needs the package decord. Run `pip install decord`, or leave it out.")
        if self.tracker_dir is not None:  # Readers and workers may start elsewhere.
            object.__setattr__(self, "tracker_dir", os.path.abspath(self.tracker_dir))
        require_choice("--precision", self.precision, ("auto", "float32"))

    @property
    def backbones(self) -> list[str]:
        return [os.fspath(name) for name in listed(self.backbone)]

    @property
    def frame_choice(self) -> dict[str, Any]:
        """The part of an identity that says which frames were read."""
        return {"frames": self.frames} | ({} if self.decoder == "pyav" else {"decoder": self.decoder})


def settings_of(tracks: FeatureSet, tokens: FeatureSet) -> dict[str, Any]:
    """The fields of Settings that give these sets again, but for `tracker_dir`."""
    facts = tracks.facts | tokens.facts
    return {name: facts[name] for name in Settings.__dataclass_fields__ if name in facts and name != "tracker_dir"}


@dataclass(frozen=True, kw_only=True)
class Execution:
    """Everything that changes only how fast and where the work is done."""

    device: str = "auto"
    batch_size: int | None = None
    """Clips per batch: by default 64 on CUDA, 8 on MPS, and 1 on each CPU core."""
    workers: int | None = None
    """Start a local Dask cluster with this many workers, which take the GPUs in turn."""
    scheduler: str | None = None
    """The address of a Dask cluster whose workers see the videos and the store at the same paths."""
    part: tuple[int, int] = (0, 1)
    """(I, N): do only the I-th of N shares. N is share 0, so arrays may count from either 0 or 1."""
    stall_seconds: float = 120
    """A video whose decoder makes no progress for this long is recorded as failed."""
    segment_clips: int = 64
    """Clips per commit. A killed job redoes a few times this many."""

    def __post_init__(self) -> None:
        if self.batch_size is not None:
            require_range("--batch-size", self.batch_size, 1, 1024)
        require_range("--stall-seconds", self.stall_seconds, 1, 86_400)
        require_range("segment_clips", self.segment_clips, 1, 1024)
        if self.workers is not None:
            require_range("--workers", self.workers, 1, 256)
            if self.scheduler:
                raise TatsError("--workers starts a cluster and --scheduler joins one. Give only one of them.")
        number, count = self.part
        if count < 1 or not 0 <= number <= count:
            raise TatsError(f"--part is {number}/{count}; give 0/4 to 3/4, or 1/4 to 4/4.")


def split_options(options: Mapping[str, Any]) -> tuple[Settings, Execution]:
    execution = {key: value for key, value in options.items() if key in Execution.__dataclass_fields__}
    return Settings(**{key: value for key, value in options.items() if key not in execution}), Execution(**execution)

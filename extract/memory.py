"""Features that go straight to the caller, through the same stages and with no store."""

import weakref
from collections.abc import Generator, Sequence
from typing import Any

import numpy as np

from tats.errors import TatsError
from tats.extract.choice import clip_stages
from tats.extract.engine.pipeline import Pipeline
from tats.extract.settings import Execution, split_options
from tats.extract.stage import ClipJob, Extracted, Stage, by_video, feature_sets_of
from tats.extract.video.pictures import ArrayVideo
from tats.extract.video.reading import Footage, read_video
from tats.runtime.hardware import pick_device
from tats.runtime.progress import note, progress_bar
from tats.sources import ClipSource
from tats.store.arrays import Arrays
from tats.store.clip import Clip, assemble_clip
from tats.store.layout import FeatureSet


def every_feature(clip: ClipSource, stages: Sequence[Stage]) -> ClipJob:
    return ClipJob(clip, {features.name: 1 for features in feature_sets_of(stages)})


def extract_in_memory(
    clips: Sequence[ClipSource], stages: Sequence[Stage], decoder: str, execution: Execution, *, progress: bool
) -> Generator[Extracted, None, None]:
    """A result for each clip, in any order. Only a few are held at once."""
    videos = by_video(every_feature(clip, stages) for clip in clips)
    with (
        Pipeline(stages, videos, decoder, execution) as results,
        progress_bar(len(clips), "Extracting", "clip", show=progress) as bar,
    ):
        for result in results:
            bar.update()
            note(f"{result.job.source.id} is damaged: {result.loss}.", show=progress and bool(result.loss))
            yield result


def arrays_of(result: Extracted, stages: Sequence[Stage], kind: str) -> list[tuple[FeatureSet, Arrays]]:
    return [(one, result.entries[one.name].arrays or {}) for one in feature_sets_of(stages) if one.kind == kind]


def size_of(result: Extracted) -> tuple[int, int]:
    columns = next(iter(result.entries.values())).columns
    return columns["width"], columns["height"]


def as_clip(result: Extracted, stages: Sequence[Stage]) -> Clip:
    """What reading it from a store would give."""
    ((_, tracks),), ((token_set, tokens),) = (arrays_of(result, stages, kind) for kind in ("tracks", "tokens"))
    source, pooled = result.job.source, arrays_of(result, stages, "pooled")
    return assemble_clip(source.id, source.label, size_of(result), tracks, tokens, token_set, pooled)


class FramesExtractor:
    """Keeps its models loaded from one clip in memory to the next."""

    def __init__(self, stages: Sequence[Stage], execution: Execution) -> None:
        from tats.extract.engine.runner import Runner

        self._stages, device = stages, pick_device(execution.device)
        self._runner = Runner(stages, set(range(len(stages))), device, execution.stall_seconds)
        weakref.finalize(self, self._runner.interrupt)

    def __call__(self, frames: np.ndarray, fps: float) -> Extracted:
        wanted = every_feature(ClipSource("frames", ""), self._stages)
        (footage,) = read_video(ArrayVideo(frames, fps), [wanted], self._stages)
        assert isinstance(footage, Footage)
        (result,) = self._runner.run([footage])
        if result.error:
            raise TatsError(f"The frames give no clip: {result.error}.")
        return result


def clip_from_frames(frames: np.ndarray, /, fps: float = 30, **options: Any) -> Clip:
    """The tracks and tokens of uint8 RGB frames [L, H, W, 3]. `options` are those of `extract`."""
    ArrayVideo(frames, fps)  # Refuses before any model loads.
    settings, execution = split_options(options)
    stages = clip_stages(settings)
    return as_clip(FramesExtractor(stages, execution)(frames, fps), stages)

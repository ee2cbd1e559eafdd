"""Extracts videos' windows for a detector, in order and with no store."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass

from tats.errors import VideoError
from tats.extract.memory import arrays_of, as_clip, extract_in_memory, size_of
from tats.extract.settings import Execution
from tats.extract.stage import Extracted, Stage, feature_sets_of
from tats.extract.windows import cut_into_windows
from tats.runtime.progress import note, progress_bar
from tats.sources import ClipSource
from tats.stad.detectors.detector import Window
from tats.stad.tubes.moving import moving_regions
from tats.store import Queries
from tats.store.queries import encoder_output

_WINDOWS_TOGETHER = 48
"""Of several videos. Those that arrive early wait in memory, so a long video is read alone."""


@dataclass(frozen=True)
class Seeing:
    stages: Sequence[Stage]
    """With no DETR among them, the actors are whatever moves."""
    decoder: str
    execution: Execution
    progress: bool

    def __call__(self, clips: Sequence[ClipSource]) -> Iterator[tuple[ClipSource, Iterator[Window]]]:
        """A clip's windows raise VideoError, and are good only until the next clip is asked for."""
        cut = cut_into_windows(clips).windows
        windows = {clip.id: cut.get(clip.id, [clip]) for clip in clips}
        with progress_bar(sum(map(len, windows.values())), "Detecting", "window", show=self.progress) as bar:
            for batch in _batches(clips, windows):
                wanted, early = [one for clip in batch for one in windows[clip.id]], dict[str, Extracted]()
                extracting = extract_in_memory(wanted, self.stages, self.decoder, self.execution, progress=False)
                with closing(extracting) as results:
                    for clip in batch:
                        yield clip, self._in_order(windows[clip.id], results, early, bar.update)

    def _in_order(
        self,
        own: Sequence[ClipSource],
        results: Iterator[Extracted],
        early: dict[str, Extracted],
        done: Callable[[], object],
    ) -> Iterator[Window]:
        for window in own:
            while window.id not in early:
                result = next(results)
                early[result.job.source.id] = result
            done()
            yield self._window(early.pop(window.id))

    def _window(self, result: Extracted) -> Window:
        if result.error:
            raise VideoError(result.error)
        note(f"{result.job.source.id} is damaged: {result.loss}.", show=self.progress and bool(result.loss))
        kinds = {features.kind for features in feature_sets_of(self.stages)}
        clip = as_clip(result, self.stages) if "tokens" in kinds else None
        if "queries" in kinds:
            queries = Queries(result.job.source.id, size_of(result), **arrays_of(result, self.stages, "queries")[0][1])
        else:
            assert clip is not None
            queries = moving_regions(clip)
        return Window(queries, clip, lambda: encoder_output(arrays_of(result, self.stages, "encoder")[0][1]))


def _batches(clips: Sequence[ClipSource], windows: Mapping[str, Sequence[ClipSource]]) -> Iterator[list[ClipSource]]:
    batch, count = list[ClipSource](), 0
    for clip in clips:
        if batch and count + len(windows[clip.id]) > _WINDOWS_TOGETHER:
            yield batch
            batch, count = [], 0
        batch.append(clip)
        count += len(windows[clip.id])
    yield batch

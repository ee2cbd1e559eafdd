"""From clips to the vectors that a recogniser compares."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from functools import cached_property
from itertools import islice

import numpy as np
import torch

from tats.extract.memory import FramesExtractor, arrays_of, as_clip, extract_in_memory
from tats.extract.stage import Extracted, feature_sets_of
from tats.models.model import FewShotModel
from tats.models.points.moving_tokens import mean_unit
from tats.models.stillness import Stir
from tats.predict.clips.comparing import Comparer, Embedded
from tats.predict.knowledge import Knowledge
from tats.predict.setup import Setup
from tats.runtime.hardware import pick_device
from tats.sources import ClipSource
from tats.sources.clips import printable
from tats.store import Clip
from tats.train.run import untrained_model
from tats.train.scoring import clips_at_once, embed_in_memory


class Embedder:
    def __init__(self, setup: Setup) -> None:
        self._setup, self.device = setup, pick_device(setup.device)

    @cached_property
    def model(self) -> FewShotModel:
        tokens = next(one for one in feature_sets_of(self._setup.stages) if one.kind == "tokens")
        encoders, trained, keys = self._setup.pooled_encoders, self._setup.trained, self._setup.stream_keys
        model = trained.model(tokens, encoders, keys) if trained else untrained_model(tokens, encoders, streams=keys)
        return model.to(self.device)

    def comparer(self, known: Knowledge) -> Comparer:
        assert known.motion is not None
        support = Embedded(torch.tensor(known.vectors, device=self.device).float(), [*map(Stir, known.motion)])
        texts = None if known.texts is None else known.texts[: len(known.shown) + len(known.only_named)]
        return Comparer(self.model, known.examples, support, texts, known.only_named, known.names)

    def of_clips(self, clips: Iterable[Clip]) -> Embedded:
        remaining, vectors, stirs = iter(clips), [], list[Stir]()
        while some := list(islice(remaining, clips_at_once(self.device))):
            vectors.append(embed_in_memory(some, self.model, self.device))
            stirs += map(Stir.of, some)
        return Embedded(torch.cat(vectors), stirs)

    def _of_results(self, results: Sequence[Extracted]) -> Embedded:
        stages = self._setup.stages
        if not self._setup.names_alone:
            return self.of_clips(as_clip(result, stages) for result in results)
        pooled = ([mean_unit(arrays["vectors"]) for _, arrays in arrays_of(one, stages, "pooled")] for one in results)
        return Embedded(torch.stack([*map(torch.cat, pooled)]), [])

    @cached_property
    def _frames(self) -> FramesExtractor:
        return FramesExtractor(self._setup.stages, self._setup.execution)

    def load(self) -> None:
        """Before several threads would each load the models."""
        _ = self._frames, self._setup.names_alone or self.model

    def clip_of(self, frames: np.ndarray, fps: float) -> Clip:
        return as_clip(self._frames(frames, fps), self._setup.stages)

    def of_frames(self, frames: np.ndarray, fps: float) -> Embedded:
        return self._of_results([self._frames(frames, fps)])

    def of_files(self, clips: Sequence[ClipSource], *, progress: bool) -> Iterator[tuple[list[str], Embedded | str]]:
        """Some clips' ids at a time, in any order: with their vectors, or the reason why there are none."""
        setup = self._setup
        extracting = extract_in_memory(clips, setup.stages, setup.settings.decoder, setup.execution, progress=progress)
        with closing(extracting) as results:
            while some := list(islice(results, clips_at_once(self.device))):
                yield from (([one.job.source.id], printable(one.error)) for one in some if one.error)
                if sound := [one for one in some if not one.error]:
                    yield [one.job.source.id for one in sound], self._of_results(sound)

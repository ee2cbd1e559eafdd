"""`predict` and `fit`, as thin layers over the recogniser."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from tats.errors import TatsError, require_range
from tats.predict.clips.quality import Quality
from tats.predict.examples import Examples
from tats.predict.fitting import ExampleSet
from tats.predict.knowledge import as_bytes
from tats.predict.prediction import Prediction
from tats.predict.recognizer import SUFFIX, Recognizer
from tats.predict.videos import named_clips
from tats.runtime.durable import Location
from tats.runtime.outputs import claim_output


def loaded(model: Location | Recognizer, instead: Sequence[object], **options: Any) -> Recognizer:
    """`instead` are the other ways to say what to look for."""
    if any(instead):
        raise TatsError("--model holds its own examples and classes. Give it without --examples, --classes or --run.")
    return model if isinstance(model, Recognizer) else Recognizer.load(model, **options)


def predict(
    videos: Location | Sequence[Location],
    examples: Examples | None = None,
    run: Location | None = None,
    *,
    model: Location | Recognizer | None = None,
    classes: str | Sequence[str] | None = None,
    names: bool = True,
    root: Location | None = None,
    window: float | None = None,
    stride: float | None = None,
    allow_none: bool = False,
    none_below: float | None = None,
    progress: bool = False,
    **options: Any,
) -> list[Prediction]:
    """One prediction for each video, or with `window` (seconds) for each window of each.

    `examples` are folders of class folders, lists or marks. Their features are cached between calls, and with `names`
    their labels are read as text too. `classes` are names that need no example. A fitted `model` stands for both.
    `options` are backbone, tracker, tracker_dir and device.
    """
    require_range("--none-below", none_below or 0, -1, 1)
    clips = named_clips(videos, window, stride, progress=progress)
    if model:
        recognizer = loaded(model, [examples, classes, run, not names], **options)
    else:
        example_set = ExampleSet.read(examples, classes, run=run, names=names, root=root, progress=progress, **options)
        recognizer = Recognizer(example_set.for_clips(progress=progress))
    return recognizer.label_clips(clips, allow_none, none_below, progress)


@dataclass(frozen=True)
class Fit:
    output: str
    size_bytes: int
    only_named: Sequence[str]
    quality: Quality


def fit(
    examples: Examples | None, output: Location, *, overwrite: bool = False, progress: bool = False, **options: Any
) -> Fit:
    """Fits a recogniser, saves it, and says how good it is. `options` are those of `Recognizer.fit`."""
    example_set = ExampleSet.read(examples, progress=progress, **options)
    file = claim_output("--output", output, [SUFFIX], overwrite=overwrite, inputs=example_set.files)
    recognizer = Recognizer.taught(example_set, progress=progress)
    file.write(data := as_bytes(recognizer.knowledge))
    return Fit(str(output), len(data), recognizer.knowledge.only_named, recognizer.quality())

"""A run's folder: its settings, metrics and checkpoints. Nothing in it is a pickle."""

import json
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, TypeVar

import safetensors
import safetensors.torch
import torch
from filelock import FileLock, Timeout
from torch import nn

from tats.durable import Location, write_durably
from tats.errors import TatsError, some
from tats.models.default import TRAINED_STREAMS, DefaultModel
from tats.models.encoders import PooledEncoder
from tats.models.model import FewShotModel, TokenShape
from tats.models.paper import PaperModel
from tats.models.selection import PointSettings
from tats.models.transformer import NARROWEST
from tats.store import FeatureSet, Store, layout
from tats.train.settings import DEFAULT, EpisodeShape, Recipe
from tats.train.splits import Splits
from tats.train.upgrade import is_format_1, upgraded

RUN_FORMAT_VERSION = 2
SETTINGS, MODEL, STATE = "settings.json", "model.safetensors", "state.safetensors"
_LOCK = ".lock"
Record = TypeVar("Record")


@dataclass(frozen=True)
class RunSettings:
    recipe: Recipe
    shape: EpisodeShape
    seed: int
    processes: int
    splits: Splits
    tracks: FeatureSet
    tokens: FeatureSet
    benchmark: str | None
    clips_sha256: str
    """Of the training and validation clips, so that a run resumes only on the data it began with."""
    witnesses: Mapping[str, list[str]]
    """The contents of the clips that the run saw, by class: they recognise the same data in any store."""
    by_group: bool = False
    """Whether its episodes keep groups apart."""
    width: int = NARROWEST
    """Of the default recipe's transformer."""
    encoders: Sequence[FeatureSet] = ()
    """The further encoders whose pooled vectors it was trained beside. It works without them too."""
    streams: Sequence[str] = ()
    """The names and versions of the default recipe's."""

    def to_json(self) -> bytes:
        return json.dumps({"format": "tats-run", "version": RUN_FORMAT_VERSION, **asdict(self)}, indent=2).encode()

    def fixed(self) -> dict[str, Any]:
        """What must not change within a run, under the names that users know."""
        recipe = asdict(self.recipe)
        return {
            "recipe": recipe.pop("name"),
            **recipe.pop("points"),
            **recipe,
            "way": self.shape.way,
            "shot": self.shape.shot,
            "seed": self.seed,
            "by-group": self.by_group,
            "processes": self.processes,
            **{f"{split} classes": self.splits.classes[split] for split in ("train", "val")},
            "tracks": self.tracks.name,
            "tokens": self.tokens.name,
            "clips_sha256": self.clips_sha256,
        }

    @property
    def model_shape(self) -> dict[str, Any]:
        classes = len(self.splits.classes["train"])
        return {"recipe": self.recipe.name, "points": self.recipe.points, "classes": classes, "width": self.width}

    def build_model(self, encoders: Sequence[PooledEncoder] = ()) -> FewShotModel:
        return new_model(self.tokens, encoders, **self.model_shape)


def new_model(
    tokens: FeatureSet, encoders: Sequence[PooledEncoder], recipe: str, points: PointSettings, classes: int, width: int
) -> FewShotModel:
    if recipe == "paper":
        return PaperModel(TokenShape.of(tokens), points, classes)
    return DefaultModel(TokenShape.of(tokens), points, classes, encoders, width)


def untrained_model(
    tokens: FeatureSet, encoders: Sequence[PooledEncoder] = (), points: PointSettings = DEFAULT.points
) -> DefaultModel:
    return DefaultModel(TokenShape.of(tokens), points, 0, encoders).eval()


def read_record(run: Path, kind: str, version: int, command: str, parse: Callable[[dict[str, Any]], Record]) -> Record:
    """The settings of a run of this `kind`, which `command` writes."""
    file = run / SETTINGS
    try:
        record = json.loads(file.read_bytes())
        if record.pop("format") != kind:
            raise ValueError("another program's file")
        if (written := record.pop("version")) > version:
            raise TatsError(f"{run} has format version {written}; this tats reads {version}. Upgrade tats.")
        return parse(record)
    except (FileNotFoundError, NotADirectoryError) as error:
        raise TatsError(f"No run at {run}. Make one with `{command} --run {run}`.") from error
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise TatsError(f"{file} is not a run's settings. Name a folder that `{command}` wrote.") from error


def read_settings(run: Path) -> RunSettings:
    def parse(record: dict[str, Any]) -> RunSettings:
        recipe = record["recipe"] | {"points": PointSettings(**record["recipe"]["points"])}
        parts: dict[str, Any] = {
            "recipe": Recipe(**recipe),
            "shape": EpisodeShape(**record["shape"]),
            "splits": Splits(**record["splits"]),
            "tracks": FeatureSet(**record["tracks"]),
            "tokens": FeatureSet(**record["tokens"]),
            "encoders": [FeatureSet(**one) for one in record.get("encoders", ())],
        }
        if unknown := set(record.get("streams", ())) - set(TRAINED_STREAMS):
            raise TatsError(f"The run in {run} uses the streams {some(sorted(unknown))}. Upgrade tats.")
        return RunSettings(**record | parts)

    return read_record(run, "tats-run", RUN_FORMAT_VERSION, "tats train", parse)


@contextmanager
def claimed_folder(
    run: Path, record: bytes, now: Mapping[str, Any], read_before: Callable[[], Mapping[str, Any]]
) -> Iterator[None]:
    """Keeps other commands out of a new run's folder, or of one whose run has the same fixed settings."""
    if run.is_file() or (any(run.glob("[!.]*")) and not (run / SETTINGS).exists()):
        raise TatsError(f"{run} is not a run and is not empty. Name a new folder with --run.")
    if (run / SETTINGS).exists():
        read_before()  # Another program's folder gets no lock file.
    run.mkdir(parents=True, exist_ok=True)
    try:
        lock = FileLock(run / _LOCK).acquire(blocking=False)
    except Timeout as error:
        raise TatsError(f"Another command is training in {run}. Wait for it, or name a new --run.") from error
    with lock:
        if (run / STATE).exists() or (run / MODEL).exists():
            before = read_before()
            if key := next((key for key in now if before.get(key) != now[key]), None):
                difference = "other clips" if key == "clips_sha256" else f"{key} = {before.get(key)}, not {now[key]}"
                raise TatsError(
                    f"The run in {run} was trained with {difference}. Repeat its command, or name a new --run."
                )
        # What training does not depend on, such as the test classes, may have changed.
        if not (run / SETTINGS).exists() or (run / SETTINGS).read_bytes() != record:
            write_durably(run / SETTINGS, record)
        yield


def save_tensors(file: Path, tensors: Mapping[str, torch.Tensor], facts: Mapping[str, Any]) -> None:
    on_cpu = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    write_durably(file, safetensors.torch.save(on_cpu, {"facts": json.dumps(facts), "crc32": _checksum(on_cpu)}))


def load_tensors(
    file: Path, command: str = "tats train", *, facts_only: bool = False
) -> tuple[dict[str, torch.Tensor], dict[str, Any]]:
    try:
        with safetensors.safe_open(file, "pt") as opened:
            tensors = {name: opened.get_tensor(name).clone() for name in opened.offset_keys() if not facts_only}
            metadata = opened.metadata()
        if not facts_only and metadata["crc32"] != _checksum(tensors):
            raise ValueError("wrong checksum")
        return tensors, json.loads(metadata["facts"])
    except FileNotFoundError as error:
        raise TatsError(f"{file} does not exist yet. Run `{command}` again to finish the run.") from error
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError) as error:
        raise TatsError(f"{file} is damaged. Restore it from a copy, or train into a new --run.") from error


def training_state(model: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, torch.Tensor]:
    tensors = {f"model/{name}": tensor for name, tensor in model.state_dict().items()}
    for number, state in optimiser.state_dict()["state"].items():
        tensors |= {f"optimiser/{number}/{name}": tensor for name, tensor in state.items()}
    return tensors


def restore_state(file: Path, model: nn.Module, optimiser: torch.optim.Optimizer) -> dict[str, Any]:
    """Loads what `training_state` gave, and returns the facts saved with it."""
    tensors, facts = load_tensors(file)
    weights, moments = {}, defaultdict[int, dict[str, torch.Tensor]](dict)
    for key, tensor in tensors.items():
        owner, *place = key.split("/")
        if owner == "model":
            weights[place[0]] = tensor
        else:
            moments[int(place[0])][place[1]] = tensor
    model.load_state_dict(upgraded(weights, model))
    if not is_format_1(weights):  # Its moments are of other parameters, and build up again in a few steps.
        optimiser.load_state_dict(optimiser.state_dict() | {"state": dict(moments)})
    return facts


def _checksum(tensors: Mapping[str, torch.Tensor]) -> str:
    value = 0
    for name in sorted(tensors):
        value = zlib.crc32(tensors[name].numpy().tobytes(), value)
    return f"{value:08x}"


def load_model(run: Path, settings: RunSettings, encoders: Sequence[PooledEncoder] = ()) -> FewShotModel:
    tensors, _ = load_tensors(run / MODEL)
    with torch.random.fork_rng(devices=[]):
        model = settings.build_model(encoders)
    try:
        model.load_state_dict(upgraded(tensors, model))
    except (RuntimeError, KeyError) as error:
        raise TatsError(f"{run / MODEL} does not belong with {run / SETTINGS}. Restore the run's own files.") from error
    return model.eval()


def episodes_done(run: Path, settings: RunSettings) -> int:
    """A run that is passed on without its training state counts as finished."""
    if not (run / STATE).exists():
        return settings.recipe.episodes
    return int(load_tensors(run / STATE, facts_only=True)[1]["step"] * settings.processes)


def open_store_for(path: Location | None, run: Path, settings: RunSettings, features: Sequence[str] = ()) -> Store:
    """The store's copy of the features that the run was trained on."""
    files = layout.locate(path)
    held = layout.feature_sets(files)
    if features:
        held = [chosen for pair in layout.matching_pairs(held, features) for chosen in pair]
    require_held([settings.tracks, settings.tokens], held, f"{files.location} has", run)
    return Store(files, settings.tracks, settings.tokens, wishes=features)


def require_held(wanted: Sequence[FeatureSet], held: Sequence[FeatureSet], holder: str, run: Path) -> None:
    for needed in wanted:
        if not any(other.stands_in_for(needed) for other in held):
            others = "; ".join(other.describe() for other in held if other.kind == needed.kind) or "none"
            raise TatsError(
                f"The run in {run} was trained on {needed.describe()}, and {holder} other {needed.kind}: "
                f"{others}. Use the run's settings, or train again."
            )

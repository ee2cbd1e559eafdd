"""What a run was trained with, and the guards that keep it to that."""

import json
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Self

from filelock import FileLock, Timeout

from tats.errors import TatsError, some
from tats.runtime.durable import write_durably
from tats.store.layout import FeatureSet, first_lacking
from tats.train.runs.checkpoints import MODEL, STATE

SETTINGS = "settings.json"
_LOCK = ".lock"


@dataclass(frozen=True)
class RunRecord(ABC):
    """A run's settings.json."""

    FORMAT: ClassVar[str]
    VERSION: ClassVar[int]
    COMMAND: ClassVar[str]
    """Which writes such runs."""
    KNOWN_STREAMS: ClassVar[Collection[str]]
    KEYS: ClassVar[dict[str, str]] = {}
    """The fields that the file knows by another name."""

    recipe: Any
    """A dataclass with a `name`."""
    streams: Sequence[str] = field(default=(), kw_only=True)
    """The names and versions of those that its weights depend on."""

    @classmethod
    @abstractmethod
    def parts(cls, record: dict[str, Any]) -> dict[str, Any]:
        """The fields that are more than plain JSON."""

    @abstractmethod
    def fixed_beside_recipe(self) -> dict[str, Any]: ...

    def fixed(self) -> dict[str, Any]:
        """What must not change within a run, under the names that users know."""
        recipe = asdict(self.recipe)
        return {"recipe": recipe.pop("name"), **recipe.pop("points", {}), **recipe, **self.fixed_beside_recipe()}

    def to_json(self) -> bytes:
        values = {self.KEYS.get(name, name): value for name, value in asdict(self).items()}
        values["streams"] = values.pop("streams")  # Last, so that an earlier run's file is not written again.
        return json.dumps({"format": self.FORMAT, "version": self.VERSION, **values}, indent=2).encode()

    @classmethod
    def read(cls, run: Path) -> Self:
        file = run / SETTINGS
        try:
            record = json.loads(file.read_bytes())
            if record.pop("format") != cls.FORMAT:
                raise ValueError("another program's file")
            if (written := record.pop("version")) > cls.VERSION:
                raise TatsError(f"{run} has format version {written}; this tats reads {cls.VERSION}. Upgrade tats.")
            if unknown := set(record.get("streams", ())) - set(cls.KNOWN_STREAMS):
                raise TatsError(f"The run in {run} uses the streams {some(sorted(unknown))}. Upgrade tats.")
            renamed = {name: record.pop(key) for name, key in cls.KEYS.items()}
            return cls(**record | renamed | cls.parts(record))
        except (FileNotFoundError, NotADirectoryError) as error:
            raise TatsError(f"No run at {run}. Make one with `{cls.COMMAND} --run {run}`.") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise TatsError(f"{file} is not a run's settings. Name a folder that `{cls.COMMAND}` wrote.") from error

    @contextmanager
    def claim(self, run: Path) -> Iterator[None]:
        """Keeps other commands out of a new run's folder, or of one whose run has the same fixed settings."""
        if run.is_file() or (any(run.glob("[!.]*")) and not (run / SETTINGS).exists()):
            raise TatsError(f"{run} is not a run and is not empty. Name a new folder with --run.")
        if (run / SETTINGS).exists():
            self.read(run)  # Another program's folder gets no lock file.
        run.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(run / _LOCK).acquire(blocking=False)
        except Timeout as error:
            raise TatsError(f"Another command is training in {run}. Wait for it, or name a new --run.") from error
        with lock:
            if (run / STATE).exists() or (run / MODEL).exists():
                self._require_same(run)
            # What training does not depend on, such as the test classes, may have changed.
            record = self.to_json()
            if not (run / SETTINGS).exists() or (run / SETTINGS).read_bytes() != record:
                write_durably(run / SETTINGS, record)
            yield

    def _require_same(self, run: Path) -> None:
        before, now = self.read(run).fixed(), self.fixed()
        if key := next((key for key in now if before.get(key) != now[key]), None):
            hashed = key.endswith("_sha256") and f"other {key.removesuffix('_sha256')}"
            difference = hashed or f"{key} = {before.get(key)}, not {now[key]}"
            raise TatsError(f"The run in {run} was trained with {difference}. Repeat its command, or name a new --run.")


def require_held(wanted: Sequence[FeatureSet], held: Sequence[FeatureSet], holder: str, run: Path) -> None:
    if lacking := first_lacking(wanted, held):
        needed, others = lacking
        raise TatsError(
            f"The run in {run} was trained on {needed.describe()}, and {holder} other {needed.kind}: "
            f"{others}. Use the run's settings, or train again."
        )

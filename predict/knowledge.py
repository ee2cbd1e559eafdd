"""All that a recogniser knows, and its file: safetensors, so that loading it runs no code."""

import json
import os
import zlib
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from tats.checkpoints.encoders import find_backbone
from tats.errors import TatsError
from tats.extract.settings import Settings
from tats.extract.stage import feature_sets_of
from tats.predict.examples import Example
from tats.predict.setup import Setup, Trained, require_named
from tats.predict.timeline.excerpts import Excerpt, Span
from tats.runtime.durable import write_durably
from tats.runtime.user_cache import cache_folder
from tats.store import FeatureSet

FORMAT_VERSION = 1
_KIND, _LOCAL = "tats-recognizer", "sha256:"


@dataclass(frozen=True)
class Knowledge:
    """Shapes: S examples, W classes. Clips and events each need only their own part."""

    setup: Setup
    examples: Sequence[Example] = ()
    only_named: Sequence[str] = ()
    names: bool = True
    """Whether the examples' class names count as text."""
    vectors: np.ndarray | None = None  # float16 [S, the model's width]
    motion: np.ndarray | None = None  # [S, any], the summary of each one's Stir
    texts: np.ndarray | None = None
    """[W + 1, pooled channels]: the classes with examples, those that are only named, and doing nothing."""
    excerpts: Sequence[Excerpt] = ()
    no_events: str | None = None
    """Why it cannot find events."""

    @property
    def shown(self) -> list[str]:
        return sorted({example.label for example in self.examples})


def as_bytes(knowledge: Knowledge) -> bytes:
    setup, arrays = knowledge.setup, {name: getattr(knowledge, name) for name in ("vectors", "motion", "texts")}
    arrays |= {f"weights/{name}": value for name, value in (setup.trained.weights if setup.trained else {}).items()}
    for number, excerpt in enumerate(knowledge.excerpts):
        arrays |= {f"excerpts/{number}/{name}": values for name, values in excerpt.moments.items()}
    arrays = {name: np.array(values, order="C") for name, values in arrays.items() if values is not None}
    backbones = [_portable(name) for name in setup.settings.backbones]
    record = {
        "settings": asdict(replace(setup.settings, backbone=backbones, tracker_dir=None, tracks_folder=None)),
        "features": [{"kind": one.kind, "settings": dict(one.settings)} for one in feature_sets_of(setup.stages)],
        "trained": setup.trained.shape if setup.trained else None,
        "streams": setup.stream_keys,
        "examples": [asdict(replace(example, path=None)) for example in knowledge.examples],
        "excerpts": [asdict(replace(excerpt, moments={})) for excerpt in knowledge.excerpts],
        **{name: getattr(knowledge, name) for name in ("only_named", "names", "no_events")},
    }
    text = json.dumps(record)
    facts = {"format": _KIND, "version": str(FORMAT_VERSION), "record": text, "crc32": _checksum(text, arrays)}
    return bytes(safetensors.numpy.save(arrays, facts))


def read_knowledge(
    file: Path,
    *,
    backbone: str | Sequence[str] | None = None,
    tracker: str | None = None,
    tracker_dir: str | None = None,
    device: str = "auto",
) -> Knowledge:
    if not file.is_file():
        raise TatsError(f"No recogniser at {file}. Make one with `tats fit --examples SOURCE --output FILE.tats`.")
    try:
        with safetensors.safe_open(file, "np") as opened:
            facts = opened.metadata()
            if facts["format"] != _KIND:
                raise ValueError("another program's file")
            if (version := int(facts["version"])) > FORMAT_VERSION:
                raise TatsError(f"{file} has format version {version}; this tats reads {FORMAT_VERSION}. Upgrade tats.")
            arrays = {name: opened.get_tensor(name).copy() for name in opened.offset_keys()}
        if facts["crc32"] != _checksum(facts["record"], arrays):
            raise ValueError("wrong checksum")
        record = json.loads(facts["record"])
        require_named(record["settings"]["tracker"], tracker)
        given: dict[str, Any] = {
            "backbone": backbone or [_found(file, name) for name in record["settings"]["backbone"]]
        }
        given |= {"tracker": tracker or record["settings"]["tracker"], "tracker_dir": tracker_dir}
        return _knowledge(record, arrays, Settings(**record["settings"] | given), device)
    except (safetensors.SafetensorError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise TatsError(f"{file} is damaged, or no recogniser. Copy it again, or run `tats fit` again.") from error


def _knowledge(record: dict[str, Any], arrays: dict[str, np.ndarray], settings: Settings, device: str) -> Knowledge:
    folders: dict[str, dict[str, np.ndarray]] = defaultdict(dict)
    for path, values in arrays.items():
        folder, _, name = path.rpartition("/")
        folders[folder][name] = values
    excerpts = [
        Excerpt(
            one["recording"],
            one["first"],
            folders[f"excerpts/{number}"],
            *(tuple(Span(**span) for span in one[kind]) for kind in ("spans", "known")),
        )
        for number, one in enumerate(record["excerpts"])
    ]
    trained = Trained(record["trained"], folders["weights"]) if record["trained"] else None
    features = [FeatureSet(**one) for one in record["features"]]
    setup = Setup(settings, device, trained, not record["examples"], features, record.get("streams", ()))
    plain: dict[str, Any] = {name: record[name] for name in ("only_named", "names", "no_events")}
    plain |= folders[""]
    return Knowledge(setup, [Example(**one) for one in record["examples"]], excerpts=excerpts, **plain)


def _checksum(record: str, arrays: Mapping[str, np.ndarray]) -> str:
    value = zlib.crc32(record.encode())
    for name in sorted(arrays):
        value = zlib.crc32(arrays[name].tobytes(), zlib.crc32(f"{name}{arrays[name].shape}".encode(), value))
    return f"{value:08x}"


def _portable(backbone: str) -> str:
    """A folder goes by its weights' digest, and only this computer's cache knows where it is."""
    if not os.path.isabs((found := find_backbone(backbone)).name):
        return found.name
    with suppress(OSError):
        write_durably(cache_folder() / "backbones" / found.sha256, os.fsencode(found.folder))
    return _LOCAL + found.sha256


def _found(file: Path, backbone: str) -> str:
    if not backbone.startswith(_LOCAL):
        return backbone
    try:
        return os.fsdecode(
            (cache_folder() / "backbones" / bytes.fromhex(backbone.removeprefix(_LOCAL)).hex()).read_bytes()
        )
    except OSError as error:
        raise TatsError(f"{file} was fitted with a backbone from a folder. Name that with --backbone.") from error

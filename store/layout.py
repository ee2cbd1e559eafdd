"""A store's root: its format version, its feature sets, and which of them a reader means."""

import hashlib
import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any

from tats.errors import DamagedStore, TatsError, some
from tats.runtime.durable import Location
from tats.store.files import Files

FORMAT_VERSION = 1
MARKER = "tats-store.json"
CATALOG, TOGETHER = "catalog", "together"
TRACKER_VERSION, DETECTOR_VERSION = "tracker_version", "detector_version"
DEFAULT_PARENT = Path("stores")


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, separators=(",", ":")).encode()).hexdigest()[:12]


@dataclass(frozen=True)
class FeatureSet:
    """One kind of feature made one way. Equal settings give the same name on any machine."""

    kind: str
    settings: Mapping[str, Any]
    origin: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Where the model came from. The same weights under another name are the same feature set."""

    @cached_property
    def name(self) -> str:
        return f"{self.kind}-{_digest(self.settings)}"

    @property
    def folder(self) -> str:
        return f"features/{self.name}"

    @property
    def index(self) -> str:
        return f"{self.folder}/index"

    @property
    def facts(self) -> dict[str, Any]:
        return {**self.origin, **self.settings}

    @property
    def version(self) -> int:
        return int(self.settings.get(TRACKER_VERSION) or self.settings.get(DETECTOR_VERSION, 1))

    def stands_in_for(self, other: "FeatureSet") -> bool:
        """Tracks or queries that differ only in the version of their code can replace each other."""
        ours, theirs = ({**one.settings, TRACKER_VERSION: None, DETECTOR_VERSION: None} for one in (self, other))
        return self.kind == other.kind and ours == theirs

    def record(self) -> dict[str, Any]:
        return {"kind": self.kind, "settings": dict(self.settings), "origin": dict(self.origin)}

    def describe(self) -> str:
        shown = (f"{key}={value}" for key, value in self.facts.items() if not key.endswith("sha256"))
        return f"{self.name} ({', '.join(shown)})"


def first_lacking(wanted: Sequence[FeatureSet], held: Sequence[FeatureSet]) -> tuple[FeatureSet, str] | None:
    """A wanted set that none of those held stands in for, and in words the held ones of its kind."""
    for needed in wanted:
        if not any(one.stands_in_for(needed) for one in held):
            return needed, "; ".join(one.describe() for one in held if one.kind == needed.kind) or "none"
    return None


def locate(location: Location | None) -> Files:
    """The named store, or else the only one under stores/."""
    if location is None:
        found = sorted(marker.parent for marker in DEFAULT_PARENT.glob(f"*/{MARKER}"))
        if not found:
            raise TatsError(f"No store under {DEFAULT_PARENT}/. Name one, or make one with `tats extract`.")
        if len(found) > 1:
            raise TatsError(f"Several stores under {DEFAULT_PARENT}/: {some(found, 50)}. Name one.")
        location = found[0]
    files = Files(location)
    if not holds_store(files):
        raise TatsError(f"No store at {location}. Make one with `tats extract SOURCE --store {location}`.")
    return files


def holds_store(files: Files) -> bool:
    """False where a store may be created; an error where something else lives."""
    names = files.names()
    if MARKER not in names:
        if set(names) - {"lost+found"}:
            raise TatsError(
                f"{files.location} is not a store (it has no {MARKER}) and is not empty. "
                "Name a store, or a new folder to extract into."
            )
        return False
    try:
        marker = json.loads(files.read(MARKER))
        version = int(marker["version"])
        if marker["format"] != "tats-store" or version < 1:
            raise ValueError(marker)
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedStore(f"{files.path(MARKER)} is damaged; store_schema.md gives its content.") from error
    if version > FORMAT_VERSION:
        raise TatsError(
            f"{files.location} has format version {version}, and this tats reads up to {FORMAT_VERSION}. Upgrade tats."
        )
    return True


def create(files: Files, feature_sets: Sequence[FeatureSet]) -> None:
    """Safe to run from many jobs at once: each would write the same settings."""
    if not holds_store(files):
        files.write(MARKER, json.dumps({"format": "tats-store", "version": FORMAT_VERSION}).encode())
    for features in feature_sets:
        try:
            read_feature_set(files, features.name)
        except DamagedStore:
            record = features.record()
            text = json.dumps({**record, "checksum": _digest(record)}, indent=2)
            files.write(f"{features.folder}/settings.json", text.encode())
    noted = files.names(TOGETHER)
    for tokens, pooled in product(feature_sets, repeat=2):
        if (tokens.kind, pooled.kind) == ("tokens", "pooled") and (name := f"{tokens.name}.{pooled.name}") not in noted:
            files.write(f"{TOGETHER}/{name}", b"")


def read_feature_set(files: Files, name: str) -> FeatureSet:
    file = f"features/{name}/settings.json"
    try:
        record = json.loads(files.read(file))
        features = FeatureSet(record["kind"], record["settings"], record["origin"])
        if record["checksum"] != _digest(features.record()) or features.name != name:
            raise ValueError("wrong checksum")
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        raise DamagedStore(
            f"{files.path(file)} is missing or damaged. Run the same extraction again to restore it."
        ) from error
    return features


def feature_set_names(files: Files) -> list[str]:
    # A job killed while creating a set leaves an empty folder.
    return [name for name in files.names("features") if files.names(f"features/{name}")]


def feature_sets(files: Files) -> list[FeatureSet]:
    return [read_feature_set(files, name) for name in feature_set_names(files)]


def sound_feature_sets(files: Files) -> list[FeatureSet]:
    """For extraction, which is how a damaged set is restored."""
    sets = []
    for name in feature_set_names(files):
        with suppress(DamagedStore):
            sets.append(read_feature_set(files, name))
    return sets


def code_version(name: str, version: int) -> dict[str, int]:
    """The part of an identity that says which code made the values. Absent means 1."""
    return {name: version} if version > 1 else {}


def _offers(*sets: FeatureSet) -> set[str]:
    return {wish for one in sets for wish in (one.name, *(f"{key}={value}" for key, value in one.facts.items()))}


def versions_of(own: FeatureSet, sets: Sequence[FeatureSet]) -> list[FeatureSet]:
    """`own`, and then those of `sets` that stand in for it, newest first."""
    others = (other for other in sets if other != own and other.stands_in_for(own))
    return [own, *sorted(others, key=lambda other: -other.version)]


def _same_frames(first: FeatureSet, second: FeatureSet) -> bool:
    return all(first.settings.get(key) == second.settings.get(key) for key in ("frames", "decoder"))


def matching_pairs(sets: Sequence[FeatureSet], wanted: Sequence[str]) -> list[tuple[FeatureSet, FeatureSet]]:
    """(tracks, tokens) on the same frames that satisfy each wish: a set's name, or KEY=VALUE.

    Of a tracker's versions, the newest that does.
    """
    wishes = _concerning(sets, ("tracks", "tokens"), wanted)
    pairs = [
        (tracks, tokens)
        for tracks in sets
        for tokens in sets
        if (tracks.kind, tokens.kind) == ("tracks", "tokens")
        and _same_frames(tracks, tokens)
        and _offers(tracks, tokens) >= wishes
    ]
    return [
        (tracks, tokens)
        for tracks, tokens in pairs
        if not any((other, tokens) in pairs and other.version > tracks.version for other in versions_of(tracks, sets))
    ]


def matching_pooled(sets: Sequence[FeatureSet], tokens: FeatureSet) -> list[FeatureSet]:
    return [features for features in sets if features.kind == "pooled" and _same_frames(features, tokens)]


def choose_pooled(
    files: Files, pooled: Sequence[FeatureSet], tokens: FeatureSet, wanted: Sequence[str]
) -> list[FeatureSet]:
    """Those that one extraction stored with `tokens`, or those among them that are wished for.

    A wish for the tokens by name leaves out every set that is not wished for too.
    """
    if (wishes := set(wanted) - _offers(tokens)) & _offers(*pooled) or tokens.name in wanted:
        return [features for features in pooled if wishes & _offers(features)]
    pairs = [tuple(name.split(".")) for name in files.names(TOGETHER)]
    recorded = {pair[-1] for pair in pairs}
    return [one for one in pooled if (tokens.name, one.name) in pairs or one.name not in recorded]


def matching_queries(sets: Sequence[FeatureSet], wanted: Sequence[str]) -> list[FeatureSet]:
    """Of a detector's versions, the newest that satisfies each wish."""
    wishes = _concerning(sets, ("queries",), wanted)
    found = [features for features in sets if features.kind == "queries" and _offers(features) >= wishes]
    return [one for one in found if all(other.version <= one.version for other in versions_of(one, found))]


def _concerning(sets: Sequence[FeatureSet], kinds: Sequence[str], wanted: Sequence[str]) -> set[str]:
    """Leaves out the wishes that only other kinds can meet, so that one list can choose tokens and queries."""
    ours = _offers(*(features for features in sets if features.kind in kinds))
    return set(wanted) - (_offers(*sets) - ours)


def choose_pair(files: Files, wanted: Sequence[str]) -> tuple[FeatureSet, FeatureSet]:
    sets = feature_sets(files)
    if len(pairs := matching_pairs(sets, wanted)) == 1:
        return pairs[0]
    if not any(features.kind == "tokens" for features in sets):
        raise TatsError(f"{files.location} holds no tracks and tokens. Add them with `tats extract`.")
    raise _choice_error(files, sets, wanted, "several feature sets" if pairs else "no tracks and tokens")


def choose_queries(files: Files, wanted: Sequence[str]) -> FeatureSet:
    sets = feature_sets(files)
    if len(found := matching_queries(sets, wanted)) == 1:
        return found[0]
    if not any(features.kind == "queries" for features in sets):
        raise TatsError(f"{files.location} holds no DETR queries. Add them with `tats stad extract`.")
    raise _choice_error(files, sets, wanted, "several sets of queries" if found else "no queries")


def _choice_error(files: Files, sets: Sequence[FeatureSet], wanted: Sequence[str], problem: str) -> TatsError:
    matching = f" that match {', '.join(wanted)}" if wanted else ""
    listing = "".join(f"\n  {features.describe()}" for features in sets)
    return TatsError(
        f"{files.location} holds {problem}{matching}. Choose with --features KEY=VALUE or "
        f"--features NAME, once for each choice:{listing}"
    )

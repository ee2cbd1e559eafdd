"""Finds a backbone's files and identifies its weights, without importing torch."""

import json
from dataclasses import dataclass
from pathlib import Path

from tats.errors import TatsError, suggestion
from tats.extract.fingerprint import content_sha256

SHORT_NAMES = ("dinov2-small", "dinov2-base", "dinov2-large", "dinov2-giant")
_FILES = ("config.json", "model.safetensors")


@dataclass(frozen=True)
class Checkpoint:
    name: str
    folder: str
    revision: str | None
    sha256: str
    channels: int
    patch_pixels: int


def find_checkpoint(name: str) -> Checkpoint:
    """`name` is a short name, a Hugging Face id or a folder. Only safetensors load: pickles can run code."""
    local = name not in SHORT_NAMES and Path(name).is_dir()
    if local:
        name = str(folder := Path(name).absolute())
    else:
        short = name.removeprefix("facebook/")
        name = short if short in SHORT_NAMES else name
        folder = _hub_folder(name)
    if not _is_whole(folder):
        raise TatsError(f"The backbone {name} needs {' and '.join(_FILES)}, as save_pretrained writes them.")
    try:
        config = json.loads((folder / "config.json").read_bytes())
        kind = config["model_type"]
    except (ValueError, KeyError, TypeError) as error:
        raise TatsError(f"{folder / 'config.json'} is not a model's configuration. Fetch it again.") from error
    if kind not in ("dinov2", "dinov2_with_registers"):
        raise TatsError(f"The backbone {name} is a {kind} model; choose a DINOv2 one, such as dinov2-base.")
    weights = content_sha256(str(folder / "model.safetensors"))
    revision = None if local else folder.name
    return Checkpoint(name, str(folder), revision, weights, config["hidden_size"], config["patch_size"])


def _is_whole(folder: Path) -> bool:
    return all((folder / file).is_file() for file in _FILES)


def _hub_folder(name: str) -> Path:
    if name not in SHORT_NAMES and (name.count("/") != 1 or name.startswith(("/", "."))):
        raise TatsError(
            f"--backbone is {name!r}, which is no folder, no Hugging Face id (owner/name) and none of "
            f"{', '.join(SHORT_NAMES)}.{suggestion(name, SHORT_NAMES)}"
        )
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    repository = f"facebook/{name}" if name in SHORT_NAMES else name
    try:
        # The cache comes first, so that compute nodes need no network and a job keeps one revision.
        cached = try_to_load_from_cache(repository, "config.json")
        if isinstance(cached, str) and _is_whole(Path(cached).parent):
            return Path(cached).parent
        return Path(snapshot_download(repository, allow_patterns=list(_FILES)))
    except Exception as error:
        raise TatsError(
            f"Cannot download the backbone {repository} ({type(error).__name__}). Check the name and the "
            "network, or give --backbone a folder that holds it."
        ) from error

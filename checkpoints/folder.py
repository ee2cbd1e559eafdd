"""Finds a model's files and identifies its weights, without importing torch."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tats.errors import TatsError, suggestion
from tats.sources.fingerprint import current_sha256

if TYPE_CHECKING:
    import torch

_FILES = ("config.json", "model.safetensors")
_COMPANIONS = ("*preprocessor_config.json", "tokenizer*.json", "special_tokens_map.json", "vocab.json", "merges.txt")
Weights = Mapping[str, "torch.Tensor"]


def below(weights: Weights, prefix: str) -> dict[str, torch.Tensor]:
    return {key.removeprefix(prefix): value for key, value in weights.items() if key.startswith(prefix)}


@dataclass(frozen=True)
class ModelFolder:
    name: str
    folder: str
    revision: str | None
    sha256: str

    @property
    def config(self) -> dict[str, Any]:
        return dict(json.loads(Path(self.folder, _FILES[0]).read_bytes()))

    def load_weights(self) -> dict[str, torch.Tensor]:
        from safetensors import SafetensorError
        from safetensors.torch import load_file

        try:
            stored = load_file(Path(self.folder, _FILES[1]))
        except SafetensorError as error:
            raise TatsError(f"Cannot load the model in {self.folder}: {error}. Fetch it again.") from error
        return {key: value.float() for key, value in stored.items()}

    def load_model(self) -> Any:
        """As transformers builds it, in float32."""
        import torch
        import transformers

        transformers.utils.logging.disable_progress_bar()
        transformers.utils.logging.set_verbosity_error()
        try:
            model, report = transformers.AutoModel.from_pretrained(
                self.folder,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        except Exception as error:
            raise TatsError(f"Cannot load the model in {self.folder}: {error}. Fetch it again.") from error
        if missing := report["missing_keys"]:  # transformers would fill them with noise.
            raise TatsError(f"The backbone in {self.folder} lacks the weights {min(missing)}. Fetch it again.")
        return model.eval()


def find_model(role: str, name: str, repositories: Mapping[str, str]) -> ModelFolder:
    """`name` is a key of `repositories`, a Hugging Face id or a folder. Only safetensors load: pickles can run code."""
    local = name not in repositories and Path(name).is_dir()
    if local:
        name = str(folder := Path(name).absolute())
    else:
        name = next((short for short, repository in repositories.items() if repository == name), name)
        folder = _hub_folder(role, name, repositories)
    if not _is_whole(folder):
        raise TatsError(f"The {role} {name} needs {' and '.join(_FILES)}, as save_pretrained writes them.")
    weights = str(folder / _FILES[1])
    found = ModelFolder(name, str(folder), None if local else folder.name, current_sha256(weights))
    try:
        found.config["model_type"]
    except (ValueError, KeyError, TypeError) as error:
        raise TatsError(f"{folder / _FILES[0]} is not a model's configuration. Fetch it again.") from error
    return found


def _is_whole(folder: Path) -> bool:
    return all((folder / file).is_file() for file in _FILES)


def _is_complete(folder: Path) -> bool:
    """A download may have been cut short, or made by a program that needed fewer of the files."""
    if not _is_whole(folder):
        return False
    config = json.loads((folder / _FILES[0]).read_bytes())
    if "text_config" in config and not (folder / "tokenizer.json").is_file():
        return False
    return str(config.get("model_type")).startswith(("dinov2", "detr")) or any(folder.glob(_COMPANIONS[0]))


def _hub_folder(role: str, name: str, repositories: Mapping[str, str]) -> Path:
    if name not in repositories and (name.count("/") != 1 or name.startswith(("/", "."))):
        raise TatsError(
            f"--{role} is {name!r}, which is no folder, no Hugging Face id (owner/name) and none of "
            f"{', '.join(repositories)}.{suggestion(name, repositories)}"
        )
    from huggingface_hub import snapshot_download, try_to_load_from_cache

    repository = repositories.get(name, name)
    try:
        # The cache comes first, so that compute nodes need no network and a job keeps one revision.
        cached = try_to_load_from_cache(repository, "config.json")
        if isinstance(cached, str) and _is_complete(Path(cached).parent):
            return Path(cached).parent
        folder = Path(snapshot_download(repository, allow_patterns=[*_FILES, *_COMPANIONS]))
    except Exception as error:
        raise TatsError(
            f"Cannot download the {role} {repository} ({type(error).__name__}). Check the name and the "
            f"network, or give --{role} a folder that holds it."
        ) from error
    if not _is_complete(folder):  # With no network, the hub answers with whatever the cache has.
        raise TatsError(
            f"The download of the {role} {repository} in {folder} is incomplete. Run this again with a network; if "
            f"that does not help, the repository lacks {' or '.join(_FILES)}, or its processor's files."
        )
    return folder

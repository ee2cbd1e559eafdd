"""The per-video split lists that MoLo (Wang et al., 2023) publishes, pinned by commit and checksum."""

import hashlib
import os
import re
import urllib.request
from collections.abc import Mapping
from pathlib import Path

from tats.errors import TatsError
from tats.runtime.durable import write_durably
from tats.runtime.user_cache import cache_folder
from tats.sources.clips import SPLITS

PUBLISHED_AT = (
    "https://raw.githubusercontent.com/alibaba-mmai-research/MoLo/"
    "f7f73b6dd8cba446b414b1c47652ab26033bc88e/configs/projects/MoLo"
)
_SHA256 = {
    "ssv2_full": (
        "886fdd2b9215328efaee7e73ae2ea8f5b3e99fd3732679481652bad1506df5c0",
        "b9884e9e716fbb9a902121d797c0a43ec04517085eb6b36a2804e037db63d6eb",
        "83a1ac8e7c6f720c55dced1dc9deae1c11fb8271f8a3bb1f0952aed068646a1e",
    ),
    "ssv2_small": (
        "724c01ee6595639d0829874e503936596de6564f7bf4293cf332b0f7891e0696",
        "7b0162b14e42186122677eba5679b7b133017c46fbbfa8638682675aad9f4c0a",
        "e8b4b69302bd85522fffdaebedd212557a8088e76df6dfcc76a82ac953fe739a",
    ),
    "kinetics": (
        "92cac54f79940ab50bb296c48048260238ce82349ad87424994c9839c24a40c6",
        "635b5e78f0031f1823379675cde8f1ffe7bedb1025a817df214a03b0c1674932",
        "c43ada5179a8c402405849f1bab0df7cfa5d2e103fd943e5672f90ba188add53",
    ),
}
_MOST_BYTES = 1 << 24


def read_split_lists(name: str, classes: Mapping[str, list[str]], local: Path | None) -> list[tuple[str, str]]:
    """(label, video name) for every video of the benchmark."""
    listed = []
    for split, sha256 in zip(SPLITS, _SHA256[name], strict=True):
        data = _local_copy(local, name, split, sha256) if local else _download(name, split, sha256)
        for number, path in re.findall(rf"^{split}(\d+)/(.+)$", data.decode(), re.MULTILINE):
            listed.append((classes[split][int(number)], path.rpartition("/")[2]))
    return listed


def _remote_name(name: str, split: str) -> str:
    return f"{'kinetics100' if name == 'kinetics' else name}/{split}_few_shot.txt"


def _url(name: str, split: str) -> str:
    return f"{os.environ.get('TATS_LISTS_URL', PUBLISHED_AT)}/{_remote_name(name, split)}"


def _local_copy(folder: Path, name: str, split: str, sha256: str) -> bytes:
    names = (f"{name}/{split}.txt", _remote_name(name, split), f"{split}_few_shot.txt", f"{split}.txt")
    file = next((folder / candidate for candidate in names if (folder / candidate).is_file()), None)
    if file is None:
        raise TatsError(f"{folder} has no {split}_few_shot.txt. Copy it there from {_url(name, split)}.")
    data = file.read_bytes().replace(b"\r\n", b"\n")  # As git checks it out on Windows.
    if hashlib.sha256(data).hexdigest() != sha256:
        raise TatsError(f"{file} is not {name}'s published list (its SHA-256 differs). Copy {_url(name, split)}.")
    return data


def _download(name: str, split: str, sha256: str) -> bytes:
    file, url = cache_folder() / "lists" / name / f"{split}.txt", _url(name, split)
    if file.is_file() and hashlib.sha256(data := file.read_bytes()).hexdigest() == sha256:
        return data
    try:
        with urllib.request.urlopen(url, timeout=30) as response:
            data = response.read(_MOST_BYTES)
    except OSError as error:
        raise TatsError(
            f"Cannot download {url}: {error}. Copy the three lists into a folder and name it with --lists."
        ) from error
    if hashlib.sha256(data).hexdigest() != sha256:
        raise TatsError(f"{url} did not give the published list (its SHA-256 differs). Name a copy with --lists.")
    write_durably(file, data)
    return data

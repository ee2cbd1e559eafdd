"""The one way to write a file that the user names.

A file is tats' own while it holds the very bytes that tats wrote at that path. The user's cache remembers them, since
no mark inside a file would suit every format, or tell that someone has edited it since.
"""

import hashlib
import os
import shutil
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from tats.errors import TatsError
from tats.runtime.durable import Location, replacing, write_durably
from tats.runtime.user_cache import cache_folder


@dataclass(frozen=True)
class Output:
    option: str
    path: Path
    overwrite: bool

    @property
    def suffix(self) -> str:
        return self.path.suffix.lower()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """A file to write, which then takes this one's place."""
        target = self.path.resolve()
        with replacing(target) as partial:
            yield partial
            self.require_replaceable()  # Again: the work may have taken hours.
            if target.exists():
                shutil.copymode(target, partial)
            receipt = _sha256(partial)
        with suppress(OSError):  # With a read-only cache, the next call asks for --overwrite.
            write_durably(self._receipt_file, receipt)

    def write(self, data: bytes) -> None:
        with self.writing() as file:
            file.write_bytes(data)

    def require_replaceable(self) -> None:
        if self.overwrite or not self.path.exists() or not self.path.stat().st_size:
            return
        if not self._receipt_file.is_file() or self._receipt_file.read_bytes() != _sha256(self.path):
            raise TatsError(
                f"{self.option} would replace {self.path}, which tats did not write or which has changed since. "
                "Name another file, or add --overwrite."
            )

    @property
    def _receipt_file(self) -> Path:
        return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(self.path.resolve())).hexdigest()


def claim_output(
    option: str, file: Location, suffixes: Sequence[str], *, overwrite: bool, inputs: Iterable[Location] = ()
) -> Output:
    """Refuses before any work. Not even `overwrite` lets a command replace its own `inputs`."""
    output = Output(option, path := Path(file), overwrite)
    if output.suffix not in suffixes or (path.exists() and not path.is_file()):
        raise TatsError(f"{option} is {file}; name a file that ends in {' or '.join(suffixes)}.")
    if path.exists() and any(os.path.exists(other) and path.samefile(other) for other in inputs):
        raise TatsError(f"{option} is {file}, which is also an input and would be lost. Name another file.")
    folder = next(folder for folder in path.resolve().parents if folder.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise TatsError(f"{option} is {file}, but {folder} is no folder that you can write in. Name another file.")
    output.require_replaceable()
    return output


def _sha256(file: Path) -> bytes:
    with file.open("rb") as opened:
        return hashlib.file_digest(opened, "sha256").hexdigest().encode()

"""Identifies a user's tracker by its source, so that any edit starts a new feature set."""

import ast
import hashlib
import inspect
import sys
import sysconfig
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from tats.sources.fingerprint import content_sha256


def code_sha256(module_name: str, function: Callable[..., Any]) -> str:
    """Covers the named module, the one that defines the function, what they import of the user's own code, the plain
    values bound to the function, and its attribute `version`. One file and nothing else gives that file's SHA-256.
    """
    facts = [function.version] if hasattr(function, "version") else []
    while isinstance(function := inspect.unwrap(function), partial):
        bound = [*enumerate(function.args), *sorted(function.keywords.items())]
        facts += [(name, value) for name, value in bound if isinstance(value, bool | int | float | str | Path)]
        function = function.func
    files: set[Path] = set()
    for name in (module_name, getattr(function, "__module__", module_name)):
        if file := getattr(sys.modules.get(name), "__file__", None):
            _add_with_imports(Path(file), name, files)
    digests = [*sorted(content_sha256(str(file)) for file in files), *map(repr, facts)]
    return digests[0] if len(files) == len(digests) == 1 else hashlib.sha256(" ".join(digests).encode()).hexdigest()


def _add_with_imports(file: Path, name: str, files: set[Path]) -> None:
    """Follows imports as far as they stay beside the module. Among installed packages, as far as its own."""
    if file in files:
        return
    files.add(file)
    package = name.split(".") if file.name == "__init__.py" else name.split(".")[:-1]
    root = file.parents[len(package)]
    installed = str(root) in sysconfig.get_paths().values()
    for imported in _imported_names(file, package) if file.suffix == ".py" else ():
        for length in range(1, len(imported) + 1) if not installed or imported[:1] == package[:1] else ():
            place = root.joinpath(*imported[:length])
            for other in (place / "__init__.py", place.with_name(f"{place.name}.py")):
                if other.is_file():
                    _add_with_imports(other, ".".join(imported[:length]), files)


def _imported_names(file: Path, package: list[str]) -> Iterator[list[str]]:
    for node in ast.walk(ast.parse(file.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            above = package[: len(package) + 1 - node.level] if node.level else []
            yield from ([*above, *(node.module.split(".") if node.module else []), alias.name] for alias in node.names)

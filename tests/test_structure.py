"""Imports run downwards, and no folder outgrows a glance."""

import ast
from collections import Counter
from graphlib import TopologicalSorter

from clips import REPOSITORY

LAYERS = ["cli commands", "demo study", "viewer", "findings", "stad", "predict", "train pictures", "models extract"]
LAYERS += ["store checkpoints", "sources", "runtime", "errors"]
LEVEL = {part: level for level, layer in enumerate(LAYERS) for part in layer.split()}
FILES = [
    path.relative_to(REPOSITORY)
    for part in LEVEL
    for path in [*REPOSITORY.glob(f"{part}/**/*.py"), *REPOSITORY.glob(f"{part}.py")]
]
MODULES = {".".join(path.with_suffix("").parts).removesuffix(".__init__"): path for path in FILES}


def imported(path, late):
    """With `late`, also what is imported inside functions. What only annotations need is left out."""

    def walk(node):
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.ImportFrom) and child.module.partition(".")[0] == "tats":
                for name in (f"{child.module}.{alias.name}".removeprefix("tats.") for alias in child.names):
                    yield name if name in MODULES else name.rpartition(".")[0]
            elif not (isinstance(child, ast.If) and ast.unparse(child.test) == "TYPE_CHECKING"):
                yield from walk(child) if late or not isinstance(child, ast.FunctionDef) else ()

    return set(walk(ast.parse((REPOSITORY / path).read_text())))


def test_imports_run_downwards_and_in_no_circle():
    parts = {
        (name.split(".")[0], other.split(".")[0]) for name, path in MODULES.items() for other in imported(path, True)
    }
    assert {(part, other) for part, other in parts if LEVEL[other] < LEVEL[part]} == set()
    assert not {("train", "extract"), ("extract", "train"), ("models", "extract")} & parts
    TopologicalSorter({name: imported(path, False) for name, path in MODULES.items()}).prepare()


def test_every_folder_is_small_and_installed():
    sizes = Counter(path.parent for path in FILES if path.name != "__init__.py")
    assert max(sizes.values()) <= 15
    listed = (REPOSITORY / "setup.cfg").read_text().split()
    assert [folder for folder in sizes if ".".join(("tats", *folder.parts)) not in listed] == []

"""Imports what the user names as module:name."""

import importlib
import os
import sys
from typing import Any

from tats.errors import TatsError


def named_object(option: str, name: str) -> Any:
    """Runs the module's code, so only ever for a name that the user has just given, never one from a file."""
    module, _, attribute = name.partition(":")
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise TatsError(
            f"Cannot load {option} {name}: {error}. Give module:name, with no .py, for a module that is importable "
            "from here."
        ) from error

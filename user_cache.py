"""Where downloads and the features behind `predict` are kept."""

import os
from pathlib import Path


def cache_folder() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tats"
    return Path(os.environ.get("TATS_CACHE") or default)

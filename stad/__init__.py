"""Spatio-temporal action detection: who does what, when and where.

Names load on first use, so that scoring and extraction's planning start without torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from tats.stad.metrics.scoring import Scores, score

if TYPE_CHECKING:
    from tats.stad.detection import detect
    from tats.stad.evaluation import evaluate_detector
    from tats.stad.extraction import extract_queries
    from tats.stad.training import train_detector

__all__ = ["Scores", "detect", "evaluate_detector", "extract_queries", "score", "train_detector"]
_MODULES = {
    "detect": "detection",
    "evaluate_detector": "evaluation",
    "extract_queries": "extraction",
    "train_detector": "training",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)

"""Spatio-temporal action detection: annotations, and the scoring of detections against them."""

from tats.stad.scoring import Scores, score

__all__ = ["Scores", "score"]

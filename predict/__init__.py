"""Labels new videos from a few examples of each action."""

from tats.predict.labelling import Prediction, predict

__all__ = ["Prediction", "predict"]

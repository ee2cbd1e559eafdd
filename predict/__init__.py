"""Labels new videos from a few examples of each action."""

from tats.predict.labelling import predict
from tats.predict.prediction import Prediction

__all__ = ["Prediction", "predict"]

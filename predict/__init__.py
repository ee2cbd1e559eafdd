"""From a few examples of each action to labels for clips, events in long recordings, and live video."""

from tats.predict.events import Events, find_events
from tats.predict.labelling import fit, predict
from tats.predict.prediction import Prediction
from tats.predict.recognizer import Recognizer
from tats.predict.watching import watch
from tats.sources.exchange import Event

__all__ = ["Event", "Events", "Prediction", "Recognizer", "find_events", "fit", "predict", "watch"]

"""Few-shot training and evaluation from a store. Loads no decoder, tracker or backbone."""

from tats.train.evaluation import Evaluation, evaluate
from tats.train.training import Training, train

__all__ = ["Evaluation", "Training", "evaluate", "train"]

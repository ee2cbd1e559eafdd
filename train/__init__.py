"""Few-shot training and evaluation from a store. Loads no decoder, tracker or backbone."""

from tats.train.data.dataset import EpisodeSampler, TatDataset
from tats.train.evaluation import Evaluation, evaluate
from tats.train.training import Training, train

__all__ = ["EpisodeSampler", "Evaluation", "TatDataset", "Training", "evaluate", "train"]

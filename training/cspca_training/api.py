"""Preparing, training and evaluating from Python: each is one call, and takes strings for paths."""

from cspca_training.dataset import Dataset
from cspca_training.evaluation.calibrate import calibrate
from cspca_training.evaluation.evaluate import evaluate
from cspca_training.preparation.preparing import prepare
from cspca_training.train.training import train

__all__ = ["Dataset", "calibrate", "evaluate", "prepare", "train"]

"""From fitted folds to a model folder and out-of-fold predictions."""

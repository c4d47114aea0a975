"""From fitted folds to a model: validate, fit the scoring out of fold, compare with the start, and write."""

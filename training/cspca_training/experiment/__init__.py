"""The paper's experiments: recipes x folds x test sets, the grid search, and the export for nnDetection."""

"""Fitting folds, and turning them into a model and out-of-fold predictions. Fitting needs no SimpleITK."""

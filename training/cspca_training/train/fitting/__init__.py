"""Fitting one fold: a plan, a learner, and the loop of steps. Nothing here needs SimpleITK."""

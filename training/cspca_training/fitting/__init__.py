"""Fitting one fold. Nothing here needs SimpleITK."""

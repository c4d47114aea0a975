"""Reviewing results in a browser, and the marks that come of it."""

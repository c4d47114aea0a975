"""The rows of `speed.py`, each with a `compare(inputs)` that yields its findings, and what they share."""

"""Finding the cases in whatever a user points at."""

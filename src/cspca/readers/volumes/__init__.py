"""Volume files, and the cases that they make."""

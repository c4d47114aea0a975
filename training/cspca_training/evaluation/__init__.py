"""Scoring detections against the truth, as PI-CAI and the paper do."""

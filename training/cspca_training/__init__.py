"""Training, simulation and evaluation for cspca. It imports `cspca`, never the reverse."""

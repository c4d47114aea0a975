"""Making the starter model from a few real exams and many real slices. `python -m cspca_training.starter` does it."""

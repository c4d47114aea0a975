"""From an exam to a prediction: alignment, grid, normalisation, gland, lesions and measurements."""

"""Making one predictor out of the members."""

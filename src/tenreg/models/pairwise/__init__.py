"""The estimator for long tables."""

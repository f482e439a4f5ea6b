"""Estimators: they validate input, call the layers below and hold the results."""

"""Grids, folds, the structure search and debiasing."""

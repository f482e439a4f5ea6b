"""Convex regularized tensor regression."""

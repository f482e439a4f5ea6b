"""The solver for long tables."""

"""The smooth terms of the objective."""

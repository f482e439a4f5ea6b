"""The columns that a solve works on, and its smooth and non-smooth terms there."""

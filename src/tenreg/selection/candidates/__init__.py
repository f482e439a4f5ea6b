"""What the search compares, one family a file."""

"""The algorithms, and the path driver that runs them."""

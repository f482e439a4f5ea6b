"""What follows a convex fit: refits, the noise level, the test of signal."""

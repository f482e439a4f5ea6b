"""The data, loss and folds, and the convex problems made from them."""

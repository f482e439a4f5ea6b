"""The regressors and classifiers on tensors."""

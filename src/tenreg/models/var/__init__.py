"""Penalized vector autoregression."""

from tenreg.models.var.estimator import SparseVAR

__all__ = ["SparseVAR"]

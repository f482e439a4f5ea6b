"""Widths, constants, risk bounds and rates from Raskutti, Yuan and Chen, with corrections."""

from tenreg.theory.autoregression import SpectralBounds, spectral_bounds
from tenreg.theory.bounds import design_curvature, risk_bound, sufficient_alpha, theory_alpha
from tenreg.theory.decomposition import Subspaces, compatibility, decomposability, subspaces
from tenreg.theory.rates import minimax_rate
from tenreg.theory.width import Estimate, gaussian_width, width_bound

__all__ = [
    "Estimate",
    "SpectralBounds",
    "Subspaces",
    "compatibility",
    "decomposability",
    "design_curvature",
    "gaussian_width",
    "minimax_rate",
    "risk_bound",
    "spectral_bounds",
    "subspaces",
    "sufficient_alpha",
    "theory_alpha",
    "width_bound",
]

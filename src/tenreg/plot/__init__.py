"""Plots of fitted models, and a one-file HTML report.

Each plot draws on the matplotlib axes it is given, or on a new figure, and returns the axes.
"""

from tenreg.plot._coefficients import coefficients, factors, pattern, shares
from tenreg.plot._long_tables import interactions, main_effects
from tenreg.plot._predictions import predictions, residuals
from tenreg.plot._report import report
from tenreg.plot._selection import comparison, cv_curve, path, stability
from tenreg.plot._series import forecast, impulse_responses, network

__all__ = [
    "coefficients",
    "comparison",
    "cv_curve",
    "factors",
    "forecast",
    "impulse_responses",
    "interactions",
    "main_effects",
    "network",
    "path",
    "pattern",
    "predictions",
    "report",
    "residuals",
    "shares",
    "stability",
]

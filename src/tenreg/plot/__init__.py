"""Plots of fitted models, and a one-file HTML report.

Each plot draws on the matplotlib axes it is given, or on a new figure, and returns the axes.
"""

from tenreg.plot._coefficients import coefficients, factors, interactions, main_effects
from tenreg.plot._report import report
from tenreg.plot._selection import comparison, cv_curve, path, stability

__all__ = [
    "coefficients",
    "comparison",
    "cv_curve",
    "factors",
    "interactions",
    "main_effects",
    "path",
    "report",
    "stability",
]

"""Checking the settings that all estimators share, and reporting a missed tolerance."""

import warnings
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from tenreg.problem.problem import Settings
from tenreg.selection.options import is_auto


def checked_settings(tol: Any, max_iter: Any, random_state: Any = 0) -> Settings:
    """Return the solver's settings."""
    if not isinstance(tol, Real) or not 0 < float(tol) < np.inf:
        raise ValueError(f"tol must be a positive number; got {tol!r}.")
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise ValueError(f"max_iter must be a positive integer; got {max_iter!r}.")
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif not isinstance(random_state, Real | str):
        random_state = np.random.default_rng(random_state).integers(2**31)
    return Settings(float(tol), int(max_iter), checked_count("random_state", random_state, 0))


def checked_count(name: str, value: Any, least: int = 1) -> int:
    """Return a setting that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")
    return int(value)


def checked_switch(name: str, value: Any) -> bool | None:
    """Return a setting that is on or off, or None if it is "auto"."""
    if not (is_auto(value) or isinstance(value, bool | np.bool_)):
        raise ValueError(f"{name} must be True, False or 'auto'; got {value!r}.")
    return None if is_auto(value) else bool(value)


def checked_alpha(alpha: Any, rule: str) -> float | None:
    """Return alpha as a number, or None if it names the `rule` that will choose it."""
    if isinstance(alpha, str) and alpha == rule:
        return None
    if not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise ValueError(f"alpha must be a finite number >= 0 or {rule!r}; got {alpha!r}.")
    return float(alpha)


def warn_if_unconverged(
    gap: float, settings: Settings, remedy: str = "Raise max_iter or alpha, or standardize."
) -> bool:
    """Return whether the largest gap of a call is within tolerance, and warn once if not."""
    if not gap <= settings.tol:
        warnings.warn(
            f"The relative duality gap is {gap:.2g} after max_iter={settings.max_iter} iterations, "
            f"above tol={settings.tol:g}. {remedy}",
            ConvergenceWarning,
            stacklevel=3,
        )
    return bool(gap <= settings.tol)


def checked_level(level: Any) -> float:
    """Return a probability that is neither zero nor one."""
    if isinstance(level, str | None) or not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, such as 0.95; got {level!r}.")
    return float(level)

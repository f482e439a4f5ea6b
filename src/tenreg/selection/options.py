"""Settings that may be a value, a list to search, or "auto"."""

from collections.abc import Mapping
from typing import Any

import numpy as np


def is_auto(setting: Any) -> bool:
    """Say whether a setting is left to the search."""
    return isinstance(setting, str) and setting == "auto"


def has_auto_strength(smooth: Any) -> bool:
    """Say whether any strength of `smooth` is left to the search."""
    return isinstance(smooth, Mapping) and any(map(is_auto, smooth.values()))


def listed(setting: Any, name: str) -> list[Any]:
    """Return the values to try. An array is one value only as a ridge, which may vary by entry."""
    if isinstance(setting, np.ndarray) and name != "ridge":
        setting = setting.tolist()
    options = list(setting) if isinstance(setting, list | tuple | range) else [setting]
    if not options:
        raise ValueError(f"The list for {name} is empty.")
    return options

"""The arrays of a file that holds several, and which of them is meant."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from math import prod
from typing import Any

import numpy as np

from tenreg.io._checks import find_name, listing, parsing
from tenreg.models.inputs.names import hints_ids
from tenreg.numerics.arrays import unmasked
from tenreg.numerics.memory import check_memory

_PARTNERS = {"x": "y", "y": "x"}


@dataclass(frozen=True)
class Variable:
    """What a file says about one array, and how to load it.

    Attributes
    ----------
    coords : dict
        Labels along some of the `dims`: arrays, or other variables.
    is_label : bool
        Whether it only describes other arrays, as coordinates do.
    is_table : bool
        Whether it loads as a data frame.
    is_lazy : bool
        Whether it loads as a Dask array, which takes no memory.
    advice : str
        What to do if it is too large.
    problem : str
        What it is, if it cannot be read.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], Any]
    dims: tuple[str, ...] | None = None
    coords: Mapping[str, Any] = field(default_factory=dict)
    is_label: bool = False
    is_table: bool = False
    is_lazy: bool = False
    advice: str = ""
    problem: str = ""

    @classmethod
    def unreadable(cls, problem: str, *, is_text: bool = False) -> Variable:
        """Stand for a variable that is not read, so that no other silently takes its place."""
        return cls((), np.dtype(object if is_text else float), list, problem=problem)

    @property
    def is_numeric(self) -> bool:
        return self.dtype.kind in "biufc"

    def read(self, name: str) -> Any:
        """Load the values, with NaN for those that the format marks as missing."""
        if self.problem:
            raise ValueError(
                f"variable {name!r} is {self.problem}, which cannot be read; save it as an array "
                "of numbers or of labels"
            )
        if not self.is_lazy:
            check_memory(self.shape, self.dtype.itemsize, self.advice)
        with parsing(f"an array (variable {name!r})"):
            values = self.load()
        return unmasked(values) if np.ma.isMaskedArray(values) else values


def choose_variable(variables: Mapping[str, Variable], wanted: str | None, role: str) -> str:
    """Return the variable asked for, the one named after its role, or the only candidate."""
    if wanted is not None:
        return find_name(wanted, list(variables), "variable")
    role = role.lower()
    own = {name: variable for name, variable in variables.items() if not variable.is_label}
    stems = {name: name.rpartition(".")[2].rpartition("/")[2].lower() for name in own}
    arrays = [
        name
        for name, variable in own.items()
        if (variable.problem or prod(variable.shape) > 1)
        and not hints_ids(name)
        and stems[name] != _PARTNERS.get(role)
    ]
    candidates = (
        [name for name in own if name == role.upper()]
        or [name for name in own if name.lower() == role]
        # Responses may be text, so one that cannot be read may be the one that is meant.
        or [name for name in arrays if own[name].is_numeric or (own[name].problem and role == "y")]
        or arrays
        or list(own or variables)
    )
    if not candidates:
        raise ValueError("holds no arrays")
    if len(candidates) > 1:
        choices = listing(
            f"{name} ({problem})"
            if (problem := variables[name].problem)
            else f"{name} {variables[name].shape}"
            for name in candidates
        )
        raise ValueError(f"holds several arrays; choose with variable=: {choices}")
    return candidates[0]

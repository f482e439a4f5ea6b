"""Arrays as their files hold them, before the sample axis is moved to the front."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from tenreg.io._checks import check_memory, find_name, listing, parsing
from tenreg.io._data import ArrayData, names_samples
from tenreg.io._rows import cell_text


@dataclass(frozen=True)
class Variable:
    """What a file's header says about one array, and how to load it."""

    shape: tuple[int, ...]
    dtype: np.dtype
    load: Callable[[], Any]

    def read(self, advice: str = "") -> np.ndarray:
        check_memory(self.shape, self.dtype.itemsize, advice)
        with parsing("an array"):
            return np.asarray(self.load())


def choose_variable(variables: Mapping[str, Variable], wanted: str | None, role: str) -> str:
    """Return the variable asked for, the one named after its role, or the only candidate."""
    if wanted is not None:
        return find_name(wanted, list(variables), "variable")
    arrays = [n for n, v in variables.items() if np.prod(v.shape) > 1 and not names_samples(n)]
    candidates = (
        [name for name in variables if name == role]
        or [name for name in variables if name.lower() == role.lower()]
        or [name for name in arrays if variables[name].dtype.kind in "biufc"]
        or arrays
        or list(variables)
    )
    if not candidates:
        raise ValueError("holds no arrays")
    if len(candidates) > 1:
        choices = listing(f"{name} {variables[name].shape}" for name in candidates)
        raise ValueError(f"holds several arrays; choose with variable=: {choices}")
    return candidates[0]


def as_text(labels: np.ndarray) -> np.ndarray:
    """Spell ids the same way whatever type their file gave them."""
    return np.array([cell_text(label) for label in pd.Series(labels.ravel())], dtype=str)


@dataclass(frozen=True)
class Stored:
    """An array in its file's axis order.

    `axis` is the sample axis where the format fixes it. `usual_axis` is a mere convention,
    which gives way to a known number of samples.
    """

    data: ArrayData
    axis: int | None = None
    usual_axis: int | None = None
    ids: dict[str, np.ndarray] = field(default_factory=dict)

    def sample_axis(self, given: int | str | None, n_samples: int | None = None) -> int | None:
        """Return the sample axis, or None if nothing settles it."""
        shape, dims = self.data.values.shape, self.data.dims or ()
        if isinstance(given, str) and given not in dims and given in ("first", "last"):
            given = 0 if given == "first" else -1
        if isinstance(given, str):
            return dims.index(find_name(given, dims or ("first", "last"), "axis"))
        if given is not None:
            if not -len(shape) <= given < len(shape):
                raise ValueError(f"sample_axis={given} is outside an array of shape {shape}")
            return given % len(shape)
        if self.axis is not None or len(shape) == 1:
            return self.axis or 0
        named = [axis for axis, name in enumerate(dims) if names_samples(name)]
        matching = [axis for axis, length in enumerate(shape) if length == n_samples]
        for candidates in (named, matching):
            if len(candidates) == 1:
                return candidates[0]
        return self.usual_axis

    def samples_first(self, given: int | str | None, n_samples: int | None) -> ArrayData:
        data, axis = self.data, self.sample_axis(given, n_samples)
        shape, notes = data.values.shape, list(data.notes)
        if axis is None:
            named = f" with axes {listing(data.dims)}" if data.dims else ""
            raise ValueError(
                f"which axis of the array of shape {shape}{named} counts the samples? "
                "Give sample_axis= as a position, a name, 'first' or 'last'"
            )
        if given is None and self.axis is None and len(shape) > 1:
            notes.append(f"Axis {axis} of shape {shape} was taken as the {shape[axis]} samples.")
        order = (axis, *(other for other in range(len(shape)) if other != axis))
        dims = tuple(data.dims[position] for position in order) if data.dims else None
        coords, ids = dict(data.coords), data.sample_ids
        if dims and dims[0] in coords:
            ids = as_text(coords.pop(dims[0]))
        if len(self.ids) > 1:
            raise ValueError(f"the sample ids could be in {listing(self.ids)}; give id=")
        for name, labels in self.ids.items():
            if labels.size != shape[axis]:
                raise ValueError(f"{name!r} has {labels.size} ids for {shape[axis]} samples")
            ids = as_text(labels)
            notes.append(f"Variable {name!r} holds the sample ids.")
        data = replace(data, values=data.values.transpose(order), dims=dims, coords=coords)
        return replace(data, sample_ids=ids, notes=notes, sample_axis=axis)


def stored_variable(
    variables: Mapping[str, Variable], wanted: str | None, role: str, id: str | None
) -> Stored:
    """Load one variable of a file that holds several, with the sample ids kept beside it."""
    name = choose_variable(variables, wanted, role)
    values = variables[name].read()
    notes = [f"Read variable {name!r}."] if wanted is None and len(variables) > 1 else []
    id_names = [
        other
        for other, variable in variables.items()
        if other != name and names_samples(other) and np.prod(variable.shape) in values.shape
    ]
    if id is not None:
        id_names = [find_name(id, list(variables), "variable")]
    ids = {other: variables[other].read() for other in id_names}
    return Stored(ArrayData(values, notes=notes), ids=ids)

"""Arrays as their files hold them, before the sample axis is moved to the front."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from math import prod

import numpy as np

from tenreg.io._checks import find_name, listing
from tenreg.io._data import ArrayData
from tenreg.io._ids import NO_ID, Known, are_known, as_text
from tenreg.io._variables import Variable
from tenreg.models.inputs.names import hints_ids, names_samples


@dataclass(frozen=True)
class Stored:
    """An array in its file's axis order.

    `axis` is the sample axis where the format fixes it. `usual_axis` is a mere convention,
    which gives way to a known number of samples. `ids` are variables that are named as ids, and
    `keys` all that could be: those of distinct labels, as many as an axis is long.
    """

    data: ArrayData
    axis: int | None = None
    usual_axis: int | None = None
    ids: dict[str, np.ndarray] = field(default_factory=dict)
    keys: dict[str, np.ndarray] = field(default_factory=dict)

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

    def samples_first(
        self, given: int | str | None, n_samples: int | None, known: Known = ()
    ) -> ArrayData:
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
            ids = None if (ids == "").all() else ids
        found = self.ids or self._recognised(shape[axis], ids, known)
        if len(found) > 1:
            raise ValueError(f"the sample ids could be in {listing(found)}; give id=")
        for name, labels in found.items():
            if labels.size != shape[axis]:
                raise ValueError(f"{name!r} has {labels.size} ids for {shape[axis]} samples")
            ids = labels
            notes.append(f"Variable {name!r} holds the sample ids.")
        data = replace(data, values=data.values.transpose(order), dims=dims, coords=coords)
        return replace(data, sample_ids=ids, notes=notes, sample_axis=axis)

    def _recognised(
        self, count: int, own: np.ndarray | None, known: Known
    ) -> dict[str, np.ndarray]:
        """Return the first key that another file has too, or else that is called as ids are."""
        keys = {name: labels for name, labels in self.keys.items() if len(labels) == count}
        if not keys or (own is not None and are_known(own, known)):
            return {}
        found = [name for name in keys if are_known(keys[name], known)]
        found = found or [name for name in keys if own is None and hints_ids(name)]
        return {name: keys[name] for name in found[:1]}

    def labels(self) -> Known:
        """Return every set of labels that could be the sample ids."""
        along = (as_text(labels) for labels in self.data.coords.values())
        return [*self.ids.values(), *self.keys.values(), *along]


def stored_variable(variables: Mapping[str, Variable], name: str, id: str | None) -> Stored:
    """Load one variable of a file that holds several, with the sample ids kept beside it."""
    variable = variables[name]
    values, coords = variable.read(name), {}
    for dim, labels in variable.coords.items():
        labels = labels.read(dim) if isinstance(labels, Variable) else labels
        coords[dim] = as_text(labels) if labels.dtype.kind in "OST" else labels
    data = ArrayData(values, variable.dims, coords)
    if id == NO_ID and id not in variables:
        return Stored(data)
    if id is not None:
        id = find_name(id, list(variables), "variable")
        return Stored(data, ids={id: as_text(np.ravel(variables[id].read(id)))})
    ids, keys = {}, {}
    for other, own in variables.items():
        is_named = names_samples(other) and variable.dims is None
        is_vector = prod(own.shape) in values.shape and prod(own.shape) in own.shape
        if own.problem and hints_ids(other) and other != name:
            raise ValueError(
                f"variable {other!r} may hold the sample ids, but is {own.problem}, which cannot "
                f"be read; save it as numbers or cells of text, or give id={NO_ID!r}"
            )
        if other == name or other in coords or own.is_table or not is_vector:
            continue
        if is_named:
            ids[other] = as_text(np.ravel(own.read(other)))
            continue
        with suppress(ValueError):
            found = np.ravel(own.read(other))
            if found.dtype.kind != "f" or (found == np.round(found)).all():
                keys[other] = as_text(found)
    keys = {other: labels for other, labels in keys.items() if len(set(labels)) == len(labels)}
    return Stored(data, ids=ids, keys=keys)

"""Names of axes and of their positions, taken from xarray or pandas input and put on output."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tenreg.models.inputs.epochs import epoch_arrays, is_epochs
from tenreg.models.inputs.frames import as_pandas, is_pandas, on_host
from tenreg.numerics.arrays import is_from


def is_xarray(data: Any) -> bool:
    """Say whether `data` is a DataArray, without importing xarray."""
    return is_from("xarray", "DataArray", data)


@dataclass(frozen=True)
class Labels:
    """The axes of one sample.

    Attributes
    ----------
    dims : tuple of str
    coords : tuple of list or None
        The labels along each axis, where it has any.
    """

    dims: tuple[str, ...]
    coords: tuple[list[Any] | None, ...]

    def joined(self, responses: Labels) -> Labels:
        """Return the axes of the coefficients. A response axis's name yields to a covariate's."""
        dims = (f"{dim}_out" if dim in self.dims else dim for dim in responses.dims)
        return Labels((*self.dims, *dims), self.coords + responses.coords)

    def subset(self, axes: tuple[int, ...]) -> Labels:
        """Return the labels of some axes."""
        return Labels(tuple(self.dims[a] for a in axes), tuple(self.coords[a] for a in axes))

    @classmethod
    def numbered(cls, stem: str, ndim: int) -> Labels:
        """Return labels for axes that have none."""
        return cls(tuple(f"{stem}{axis}" for axis in range(ndim)), (None,) * ndim)

    def label(self, axis: int, position: int) -> Any:
        """Return the label of a position, or the position if it has none."""
        labels = self.coords[axis]
        return int(position) if labels is None else labels[position]

    def blocks(self, chosen: np.ndarray, order: np.ndarray) -> list[Any]:
        """Return the labels of the `chosen` positions by ascending `order`; tuples on many axes."""
        found = np.argwhere(chosen)[np.argsort(order[chosen], kind="stable")]
        blocks = [tuple(self.label(*pair) for pair in enumerate(index)) for index in found]
        return [block[0] for block in blocks] if chosen.ndim == 1 else blocks

    def to_xarray(self, values: np.ndarray, samples: Any = None) -> Any:
        """Label `values`. If they start with an axis of samples, `samples` is labelled like it."""
        try:
            import xarray
        except ImportError:
            raise ImportError(
                "Labelled arrays need xarray: install tenreg's `xarray` extra."
            ) from None
        coords = {
            dim: labels
            for dim, labels in zip(self.dims, self.coords, strict=True)
            if labels is not None
        }
        if samples is None:
            return xarray.DataArray(values, coords, self.dims)
        dim = samples.dims[0]
        along = {name: coord for name, coord in samples.coords.items() if coord.dims == (dim,)}
        return xarray.DataArray(values, along | coords, (dim, *self.dims))

    def to_pandas(self, values: np.ndarray, index: Any) -> Any:
        """Label samples as a Series, or as a DataFrame with one column level per axis."""
        import pandas as pd

        if not self.dims:
            return pd.Series(values, index)
        levels = [
            labels or range(size)
            for labels, size in zip(self.coords, values.shape[1:], strict=True)
        ]
        columns = pd.MultiIndex.from_product(levels, names=self.dims)
        flat = values.reshape(len(values), -1)
        return pd.DataFrame(
            flat, index, columns if len(levels) > 1 else columns.get_level_values(0)
        )


def unlabel(data: Any, column_name: str) -> tuple[Any, Labels | None]:
    """Return samples without labels, and the labels of all axes but the first.

    Columns with several levels become one axis per level. Plain ones are called `column_name`,
    unless they have a name.
    """
    if is_xarray(data):
        dims = data.dims[1:]
        coords = tuple(data.indexes[dim].tolist() if dim in data.indexes else None for dim in dims)
        return data.data, Labels(tuple(map(str, dims)), coords)
    if is_epochs(data):
        values, axes = epoch_arrays(data)
        return values, Labels(tuple(axes), tuple(axes.values()))
    if not is_pandas(data := as_pandas(data)):
        return data, None
    if data.ndim == 1:
        return data, Labels((), ())
    columns = data.columns
    if columns.nlevels == 1:
        return data, Labels((str(columns.name or column_name),), (columns.tolist(),))
    levels = [columns.unique(level).tolist() for level in range(columns.nlevels)]
    if columns.has_duplicates or len(columns) != np.prod([len(level) for level in levels]):
        raise ValueError("Columns with several levels must hold each combination exactly once.")
    ordered = data.loc[:, type(columns).from_product(levels)].to_numpy(float, na_value=np.nan)
    dims = tuple(str(name or f"{column_name}{at}") for at, name in enumerate(columns.names))
    return ordered.reshape(len(data), *map(len, levels)), Labels(dims, tuple(levels))


def align(values: Any, found: Labels, wanted: Labels, name: str) -> Any:
    """Reorder the axes of samples, and the positions along them, from `found` to `wanted`."""
    if len(found.dims) == len(wanted.dims) == 1:
        found = Labels(wanted.dims, found.coords)
    if set(found.dims) != set(wanted.dims):
        raise ValueError(
            f"{name} has the axes {found.dims}, but the model was fitted on {wanted.dims}."
        )
    order = tuple(found.dims.index(dim) for dim in wanted.dims)
    if order != tuple(range(len(order))):
        values, found = (
            np.transpose(values, (0, *(axis + 1 for axis in order))),
            found.subset(order),
        )
    for axis, (have, want) in enumerate(zip(found.coords, wanted.coords, strict=True)):
        if have is not None and want is not None and have != want:
            values = np.take(
                values, positions_of(want, have, f"{name}'s {wanted.dims[axis]}"), axis + 1
            )
    return values


def positions_of(wanted: list[Any], labels: list[Any], what: str) -> np.ndarray:
    """Return where each wanted label is, or raise an error that names the mismatch."""
    where = {label: position for position, label in enumerate(labels)}
    if len(where) < len(labels) or len(set(wanted)) < len(wanted):
        raise ValueError(f"The labels of {what} repeat, so they cannot be matched by name.")
    missing, extra = [w for w in wanted if w not in where], list(where.keys() - set(wanted))
    if missing or extra:
        raise ValueError(
            f"The labels of {what} do not match: missing {missing[:5]}, unexpected {extra[:5]}."
        )
    return np.array([where[label] for label in wanted])


def samples_first(X: Any, y: Any) -> Any:
    """Put first the axis of a DataArray that it shares with `y`."""
    if is_xarray(X) and is_xarray(y) and X.dims[0] not in y.dims and y.dims[0] in X.dims:
        return X.transpose(y.dims[0], ...)
    return X


def _sample_index(data: Any) -> Any:
    if is_xarray(data):
        return data.indexes.get(data.dims[0]) if data.ndim else None
    return data.index if is_pandas(data) else None


def same_samples(X: Any, other: Any, name: str) -> Any:
    """Return `other` on the host, with its samples in the order of X where both label them."""
    if is_xarray(X) and is_xarray(other) and (dim := X.dims[0]) in other.dims:
        other = other.transpose(dim, ...)
        if (
            dim in X.indexes
            and dim in other.indexes
            and not X.indexes[dim].equals(other.indexes[dim])
        ):
            other = other[
                positions_of(
                    X.indexes[dim].tolist(), other.indexes[dim].tolist(), f"{name}'s samples"
                )
            ]
    elif (ours := _sample_index(X)) is not None and (theirs := _sample_index(other)) is not None:
        is_same_set = len(ours) == len(theirs) and ours.is_unique and ours.isin(theirs).all()
        # Rows of pandas objects are usually paired by position, so matching them would be a guess.
        if is_same_set and not ours.equals(theirs):
            index = "X.index" if is_pandas(X) else f"X.indexes[{X.dims[0]!r}]"
            raise ValueError(
                f"X and {name} list the same samples in different orders. Use {name}.loc[{index}] "
                f"to match them, or {name}.to_numpy() to pair them by position."
            )
    return on_host(other)

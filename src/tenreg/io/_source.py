"""The route from a file of any format to typed values.

A format yields a `Table` or some `Variable`s. Either becomes a `Stored` array, and that samples.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from tenreg.io._checks import FilePath, naming, suffix_of
from tenreg.io._data import ArrayData
from tenreg.io._fif import fif_variables
from tenreg.io._ids import Known, are_known, as_text, key_columns
from tenreg.io._labelled import netcdf_variables, zarr_variables
from tenreg.io._matlab import mat_variables
from tenreg.io._nifti import open_nifti
from tenreg.io._numpy import npz_variables, open_npy
from tenreg.io._r import R_SUFFIXES, r_variables
from tenreg.io._stored import Stored, stored_variable
from tenreg.io._table import (
    TABLE_SUFFIXES,
    Table,
    TableOptions,
    frame_table,
    open_table,
    unsupported,
)
from tenreg.io._tabular import pivoted_array, transposed_array, wide_array
from tenreg.io._variables import Variable, choose_variable

# Each takes the path, the files to close afterwards, and whether to leave arrays on disk.
_CONTAINERS: dict[str, Callable[[Path, ExitStack, bool], dict[str, Variable]]] = {
    ".npz": lambda path, *_: npz_variables(path),
    ".mat": lambda path, files, _: mat_variables(path, files),
    **dict.fromkeys((".nc", ".nc4", ".cdf"), lambda path, files, _: netcdf_variables(path, files)),
    ".zarr": zarr_variables,
    **dict.fromkeys(R_SUFFIXES, lambda path, *_: r_variables(path)),
    ".fif": lambda path, *_: fif_variables(path),
}
_TABLE_SHAPE = {"id", "columns", "axes", "value"}
_OPTIONS = {
    ".npy": set(),
    ".nii": {"mask"},
    **{suffix: {"variable", "id"} for suffix in _CONTAINERS},
    **{suffix: {"variable", "decimal", "dayfirst", *_TABLE_SHAPE} for suffix in R_SUFFIXES},
    **{suffix: {*TableOptions.__annotations__, *_TABLE_SHAPE} for suffix in TABLE_SUFFIXES},
}


class Source:
    """A file that has been opened with some options, before its samples are told apart.

    Attributes
    ----------
    content : Table or Stored
    name : str or None
        The variable that was read.
    known
        The labels in the file that this one is paired with.
    """

    def __init__(self, path: FilePath, role: str, options: Mapping[str, Any]) -> None:
        self.path = path
        self.name: str | None = None
        self.options = {name: value for name, value in options.items() if value is not None}
        self.known: Known = []
        with naming(path) as file:
            file.stat()
            self.content = self._open(file, role)

    def _open(self, file: Path, role: str) -> Table | Stored:
        given, suffix = self.options, format_of(file)
        if suffix not in _OPTIONS:
            raise unsupported(suffix, list(_OPTIONS))
        if stray := sorted(set(given) - _OPTIONS[suffix] - {"sample_axis", "lazy"}):
            raise ValueError(f"{stray[0]}= does not apply to {suffix} files")
        if suffix == ".npy":
            return open_npy(file)
        if suffix == ".nii":
            return open_nifti(file, given.get("mask"))
        if suffix in TABLE_SUFFIXES:
            spelling: Any = {k: v for k, v in given.items() if k in TableOptions.__annotations__}
            return open_table(file, **spelling)
        with ExitStack() as files:
            variables = _CONTAINERS[suffix](file, files, given.get("lazy", False))
            name = choose_variable(variables, given.get("variable"), role)
            self.name, variable = name, variables[name]
            is_chosen = (
                "variable" not in given and sum(not v.is_label for v in variables.values()) > 1
            )
            notes = [f"Read variable {name!r}."] * is_chosen
            if variable.is_table:
                table = frame_table(
                    variable.read(name), True, given.get("decimal"), given.get("dayfirst")
                )
                return replace(table, notes=notes)
            if stray := sorted(given.keys() & _TABLE_SHAPE - {"id"}):
                raise ValueError(f"{stray[0]}= does not apply to the array {name!r}")
            stored = stored_variable(variables, name, given.get("id"))
        # Samples come first by convention in NumPy, in Zarr's plain arrays and in R's matrices.
        is_plain = suffix == ".npz" or (suffix == ".zarr" and not (name and variable.dims))
        usual = 0 if is_plain or (suffix in R_SUFFIXES and len(variable.shape) == 2) else None
        return replace(stored, data=replace(stored.data, notes=notes), usual_axis=usual)

    @property
    def columns(self) -> Sequence[str]:
        """The columns of a table that were asked for as data."""
        value = self.options.get("value")
        return [value] if value else self.options.get("columns") or ()

    def is_same_table(self, other: Source) -> bool:
        """Say whether two sources of one file are one table."""
        # A sheet may go unnamed only if it is the workbook's only one.
        named = filter(None, (own.options.get("sheet") for own in (self, other)))
        sheets = {sheet.strip().casefold() for sheet in named}
        return isinstance(self.content, Table) and self.name == other.name and len(sheets) < 2

    def is_same_data(self, other: Source) -> bool:
        """Say whether two sources of one file came to the same part of it without being told to."""
        if self.is_same_table(other):
            return not (self.columns or other.columns)
        is_told = "variable" in self.options and "variable" in other.options
        return isinstance(self.content, Stored) and self.name == other.name and not is_told

    def labels(self) -> Known:
        """Return every set of labels that could be the sample ids."""
        if isinstance(table := self.content, Stored):
            return table.labels()
        with naming(self.path):
            taken = table.find_all(self.columns)
            keys = key_columns(table, [name for name in table.names if name not in taken])
        return [*keys.values(), *[np.array(table.names)] * self._is_transposed()]

    def _is_transposed(self) -> bool:
        return self.options.get("sample_axis") in ("last", "column", 1, -1)

    def stored(self, others: Sequence[str] = ()) -> Stored:
        """Return the array. A table leaves out the columns `others`, which have another role."""
        with naming(self.path):
            content = self.content
            stored = self._of_table(content, others) if isinstance(content, Table) else content
            return replace(stored, data=replace(stored.data, values=_usable(stored.data.values)))

    def _of_table(self, table: Table, others: Sequence[str]) -> Stored:
        id, columns, axes, value = map(self.options.get, ("id", "columns", "axes", "value"))
        if columns and (axes or value):
            raise ValueError("give columns= for a wide table or axes= and value= for a long one")
        if axes:
            return Stored(pivoted_array(table, id, axes, value), axis=0)
        names = np.array(table.names)
        is_open = "sample_axis" not in self.options and not self.columns
        # Numbers above the columns may be wavelengths, or stand in for a header.
        worded = [ids for ids in self.known if not np.strings.isdecimal(ids).all()]
        if is_open and are_known(names, worded):
            table.notes.append("The columns are named after the samples, so each is one.")
        elif not self._is_transposed():
            return Stored(wide_array(table, id, self.columns, others, self.known), axis=0)
        return Stored(transposed_array(table, id, self.columns, self.known), axis=1)

    def lengths(self, stored: Stored) -> tuple[int, ...]:
        """Return the numbers of samples that the array could have."""
        with naming(self.path):
            axis, shape = (
                stored.sample_axis(self.options.get("sample_axis")),
                stored.data.values.shape,
            )
        return shape if axis is None else (shape[axis],)

    def samples(self, stored: Stored, n_samples: int | None) -> ArrayData:
        """Return the array with its samples first."""
        with naming(self.path):
            return stored.samples_first(self.options.get("sample_axis"), n_samples, self.known)


def format_of(path: Path) -> str:
    """Return the suffix that names a file's format. A folder without one is a Zarr store."""
    return ".zarr" if path.is_dir() and not path.suffix else suffix_of(path)


def _usable(values: Any) -> Any:
    if values.ndim == 0 or values.size == 0:
        raise ValueError(f"the array has shape {values.shape}, so it holds no samples")
    if values.dtype.kind in "OSTU":
        labels = as_text(np.asarray(values).ravel())
        if (labels == "").any():
            raise ValueError(f"entry {np.argmax(labels == '')} has no label")
        return labels.reshape(values.shape)
    if values.dtype.kind not in "biuf":
        raise ValueError(f"the array holds {values.dtype}, not real numbers or labels")
    return values

"""MATLAB files, v4 to v7.3. Fields of a struct are named `struct.field`."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tenreg.io._checks import check_memory, parsing, require
from tenreg.io._stored import Stored, Variable, stored_variable

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: np.dtype(name) for name in ("double", "single", *_INTEGERS)} | {
    "logical": np.dtype(bool),
    "sparse": np.dtype(float),
    "char": np.dtype("U1"),
    "cell": np.dtype(object),
}


def open_mat(path: Path, variable: str | None, role: str, id: str | None) -> Stored:
    from scipy.io.matlab import matfile_version

    with parsing("a MATLAB file"), path.open("rb") as file:
        is_hdf5 = matfile_version(file)[0] == 2
    if is_hdf5:
        h5py = require("h5py", "mat")
        with parsing("a MATLAB v7.3 file"):
            root = h5py.File(path, "r")
        with root:
            with parsing("a MATLAB v7.3 file"):
                variables = dict(_hdf5_variables(root))
            stored = stored_variable(variables, variable, role, id)
    else:
        with parsing("a MATLAB file"):
            variables = dict(_classic_variables(path))
        stored = stored_variable(variables, variable, role, id)
    values = stored.data.values
    if values.ndim == 2 and 1 in values.shape:
        # MATLAB has no vectors: a single row or column stands for one.
        return replace(stored, data=replace(stored.data, values=values.ravel()))
    return stored


def _shape(shape: tuple[int, ...], kind: str) -> tuple[int, ...]:
    """Count a character matrix by its rows, each of which is one label."""
    return shape[:1] if kind == "char" else shape


def _classic_variables(path: Path) -> Iterator[tuple[str, Variable]]:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Any:
        return loadmat(path, variable_names=[name])[name]

    for name, shape, kind in whosmat(path):
        if kind == "struct":
            # The header does not list a struct's fields, so the file's size has to stand in.
            check_memory([path.stat().st_size], 2)
            yield from _fields(name, load(name))
        elif kind in _DTYPES:
            dense = partial(lambda name: _dense(load(name)), name)
            yield name, Variable(_shape(shape, kind), _DTYPES[kind], dense)


def _fields(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    if value.dtype.names is None:
        yield name, Variable(value.shape, value.dtype, partial(_dense, value))
    elif value.size == 1:
        for field in value.dtype.names:
            if hasattr(content := value[field].item(), "dtype"):
                yield from _fields(f"{name}.{field}", content)


def _dense(value: Any) -> np.ndarray:
    if hasattr(value, "toarray"):
        return value.toarray()
    if value.dtype.kind == "U":
        return np.strings.strip(value)
    return _from_cells(list(value.flat), value.shape) if value.dtype == object else value


def _from_cells(cells: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    if any(cell.size != 1 for cell in cells) or len({c.dtype.kind == "U" for c in cells}) > 1:
        raise ValueError("a cell array must hold one label in each cell; join arrays with cat")
    return np.array([cell.item() for cell in cells]).reshape(shape)


def _class_of(node: Any) -> str:
    return np.bytes_(node.attrs.get("MATLAB_class", b"")).decode()


def _hdf5_variables(group: Any, prefix: str = "") -> Iterator[tuple[str, Variable]]:
    for name, node in group.items():
        kind = _class_of(node)
        if "MATLAB_empty" in node.attrs:
            continue
        if kind == "struct":
            yield from _hdf5_variables(node, f"{prefix}{name}.")
        elif "MATLAB_sparse" in node.attrs:
            shape: tuple[int, ...] = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            yield prefix + name, Variable(shape, np.dtype(float), partial(_sparse, node, shape))
        elif kind in _DTYPES:
            shape = _shape(node.shape[::-1], kind)
            yield prefix + name, Variable(shape, _DTYPES[kind], partial(_hdf5_array, node))


def _hdf5_array(node: Any) -> np.ndarray:
    # HDF5 lists the axes of MATLAB's column-major arrays in reverse.
    values, kind = node[()].T, _class_of(node)
    if kind == "char":
        return np.array(["".join(map(chr, row)).strip() for row in values])
    if kind == "cell":
        return _from_cells([_hdf5_array(node.file[ref]) for ref in values.flat], values.shape)
    return values["real"] + 1j * values["imag"] if values.dtype.names else values


def _sparse(node: Any, shape: tuple[int, ...]) -> np.ndarray:
    from scipy.sparse import csc_array

    if "data" not in node:
        return np.zeros(shape)
    return csc_array((node["data"][()], node["ir"][()], node["jc"][()]), shape=shape).toarray()

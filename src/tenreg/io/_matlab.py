"""MATLAB files, v4 to v7.3. Fields of a struct are named `struct.field`."""

from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tenreg.io._checks import parsing, require
from tenreg.io._variables import Variable
from tenreg.numerics.memory import check_memory

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_DTYPES = {name: np.dtype(name) for name in ("double", "single", *_INTEGERS)} | {
    "logical": np.dtype(bool),
    "sparse": np.dtype(float),
    "char": np.dtype("U1"),
    "cell": np.dtype(object),
}


def mat_variables(path: Path, files: ExitStack) -> dict[str, Variable]:
    from scipy.io.matlab import matfile_version, varmats_from_mat

    with parsing("a MATLAB file"), path.open("rb") as file:
        version = matfile_version(file)[0]
    if version == 2:
        h5py = require("h5py", "mat")
        with parsing("a MATLAB v7.3 file"):
            found = dict(_hdf5_variables(files.enter_context(h5py.File(path, "r"))))
    else:
        check_memory([path.stat().st_size], 2)
        with parsing("a MATLAB file"), path.open("rb") as file:
            # One object, such as a string, would stop the listing of all the variables.
            parts = varmats_from_mat(file) if version else [("", path)]
            found = dict(pair for part in parts for pair in _classic_variables(*part))
    return {name: _as_vector(variable) for name, variable in found.items()}


def _as_vector(variable: Variable) -> Variable:
    """MATLAB has no vectors: a single row or column stands for one."""
    if len(variable.shape) != 2 or 1 not in variable.shape:
        return variable
    return replace(variable, load=lambda: variable.load().ravel())


def _unreadable(kind: str) -> Variable:
    is_text = kind in ("string", "categorical", "datetime", "duration", "empty array")
    variable = Variable.unreadable(f"a MATLAB {kind}", is_text=is_text)
    return replace(variable, is_label=kind.startswith("function"))


def _shape(shape: tuple[int, ...], kind: str) -> tuple[int, ...]:
    """Count a character matrix by its rows, each of which is one label."""
    return shape[:1] if kind == "char" else shape


def _classic_variables(own: str, part: Any) -> Iterator[tuple[str, Variable]]:
    from scipy.io import loadmat, whosmat

    def load(name: str) -> Any:
        return loadmat(part, variable_names=[name])[name]

    try:
        listed = whosmat(part)
    except TypeError:
        listed = [(own, (), "object")] if own else []
    for name, shape, kind in listed:
        if kind in _DTYPES and not name.startswith("__"):
            dense = partial(lambda name: _dense(load(name)), name)
            yield name, Variable(_shape(shape, kind), _DTYPES[kind], dense)
        elif not name.startswith("__"):
            yield from _fields(name, load(name))


def _fields(name: str, value: Any) -> Iterator[tuple[str, Variable]]:
    from scipy.io.matlab import MatlabFunction, MatlabOpaque

    if isinstance(value, MatlabFunction | MatlabOpaque):
        yield (
            name,
            _unreadable(str(value["_Class"][0]) if isinstance(value, MatlabOpaque) else "function"),
        )
    elif value.dtype.names is None:
        yield name, Variable(value.shape, value.dtype, partial(_dense, value))
    elif value.size != 1:
        yield name, _unreadable("struct array")
    else:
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
        if name.startswith("#"):
            continue
        if "MATLAB_empty" in node.attrs:
            yield (
                prefix + name,
                replace(_unreadable("empty array"), is_label=name.lower() not in ("x", "y")),
            )
        elif kind == "struct":
            yield from _hdf5_variables(node, f"{prefix}{name}.")
        elif "MATLAB_sparse" in node.attrs:
            shape: tuple[int, ...] = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            yield prefix + name, Variable(shape, np.dtype(float), partial(_sparse, node, shape))
        elif kind in _DTYPES:
            shape = _shape(node.shape[::-1], kind)
            yield prefix + name, Variable(shape, _DTYPES[kind], partial(_hdf5_array, node))
        else:
            # The fields of a struct array have no class.
            yield prefix + name, _unreadable(kind or "struct array")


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

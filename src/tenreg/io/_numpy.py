"""NumPy's .npy and .npz files. Pickled objects are never loaded."""

import zipfile
from functools import partial
from pathlib import Path

import numpy as np

from tenreg.io._checks import parsing
from tenreg.io._data import ArrayData
from tenreg.io._stored import Stored
from tenreg.io._variables import Variable


def open_npy(path: Path) -> Stored:
    with parsing("a NumPy array"):
        return Stored(ArrayData(np.lib.format.open_memmap(path, mode="r")), usual_axis=0)


def npz_variables(path: Path) -> dict[str, Variable]:
    with parsing("a NumPy archive"), zipfile.ZipFile(path) as archive:
        members = [name for name in archive.namelist() if name.endswith(".npy")]
        return {
            member.removesuffix(".npy"): Variable(
                *_header(archive, member), partial(_load, path, member)
            )
            for member in members
        }


def _header(archive: zipfile.ZipFile, member: str) -> tuple[tuple[int, ...], np.dtype]:
    with archive.open(member) as file:
        if np.lib.format.read_magic(file) == (1, 0):
            shape, _, dtype = np.lib.format.read_array_header_1_0(file)
        else:
            shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    return shape, dtype


def _load(path: Path, member: str) -> np.ndarray:
    with np.load(path, allow_pickle=False) as archive:
        return archive[member]

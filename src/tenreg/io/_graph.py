"""Graphs, as adjacency matrices or as lists of edges."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import load_npz

from tenreg.io._arrays import read_array
from tenreg.io._checks import FilePath, naming, parsing, suffix_of
from tenreg.io._numpy import npz_variables
from tenreg.io._table import TABLE_SUFFIXES, open_table


def read_graph(path: FilePath) -> Any:
    """Return the adjacency matrix or the ``(edges, 2)`` node numbers in a file, for `Graph`."""
    suffix = suffix_of(Path(path))
    with naming(path) as file:
        if suffix == ".npz" and {"format", "shape", "data"} <= npz_variables(file).keys():
            with parsing("a SciPy sparse matrix"):
                return load_npz(file)
        if suffix in TABLE_SUFFIXES:
            table = open_table(file)
            # The first nodes of a chain or a tree count up, and would be taken for sample ids.
            if len(ends := [n for n in table.data_columns() if table.kind(n) == "number"]) == 2:
                return table.matrix(ends)
    return np.asarray(read_array(path, sample_axis=0).values)

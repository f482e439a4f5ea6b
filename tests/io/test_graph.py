"""Graphs in files."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tenreg import Graph, io

RING = np.column_stack([np.arange(14), (np.arange(14) + 1) % 14])
ADJACENCY = np.roll(np.eye(14), 1, axis=1)
NAMES = [f"node {at}" for at in range(14)]
WRITERS = {
    "edges.csv": lambda path: pd.DataFrame(RING, columns=["from", "to"]).to_csv(path, index=False),
    "bare.csv": lambda path: np.savetxt(path, RING, "%d", ";"),
    "numbered.csv": lambda path: pd.DataFrame(RING, columns=["from", "to"]).to_csv(path),
    "matrix.csv": lambda path: pd.DataFrame(ADJACENCY, NAMES, NAMES).to_csv(path),
    "matrix.npy": lambda path: np.save(path, ADJACENCY),
    "dense.npz": lambda path: np.savez(path, ADJACENCY),
    "sparse.npz": lambda path: sparse.save_npz(path, sparse.csr_array(ADJACENCY)),
}


@pytest.mark.parametrize("name", WRITERS)
def test_every_spelling_gives_the_same_edges(name, tmp_path):
    WRITERS[name](tmp_path / name)
    np.testing.assert_array_equal(Graph(io.read_graph(tmp_path / name)).edges, Graph(RING).edges)

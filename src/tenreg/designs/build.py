"""Choosing how to hold the covariates that a user passed."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from tenreg.designs.base import DenseDesign, Design
from tenreg.designs.cluster import DaskDesign, is_dask
from tenreg.designs.sparse import SparseDesign
from tenreg.designs.streamed import StreamedDesign
from tenreg.designs.tiles import is_in_memory
from tenreg.designs.typical import Typical
from tenreg.numerics.arrays import is_device_array, like, namespace, to_double


def make_design(
    X: Any, *, memory: float, centred: bool = False, absent: np.ndarray | None = None
) -> Design:
    """Wrap samples ``(n, ...)`` without changing them.

    `centred` says that the model has an intercept, so columns may be shifted. The columns
    `absent` read as zero.
    """
    if issparse(X):
        return SparseDesign.of(X, absent)
    design = _wrapped(X, absent, memory)
    if not centred:
        return _in_memory(design, memory)
    typical = Typical.of(design.rows, X.shape[0])
    center, rounding = typical.center, typical.rounding
    if not np.any((np.abs(center) > 10 * typical.ranges) | (rounding > 0)):
        design = _in_memory(design, memory)
        design.center = center
        return design
    # Columns far from zero for their spread would lose digits in every product.
    if isinstance(design, DenseDesign) and is_device_array(X):
        matrix = design.matrix - like(center, design.reference)
        matrix *= namespace(X).astype(abs(matrix) > like(rounding, matrix), matrix.dtype)
        design = DenseDesign(matrix)
    else:
        streamed = _streamed(X, absent, memory)
        streamed.offset, streamed.rounding = center, rounding
        design = _in_memory(streamed, memory)
    design.offset = center
    return design


def _wrapped(X: Any, absent: np.ndarray | None, memory: float) -> Design:
    if is_device_array(X):
        xp = namespace(X)
        matrix = to_double(xp.reshape(X, (X.shape[0], -1)))
        if absent is not None:
            present = like(~np.isin(np.arange(matrix.shape[1]), absent), matrix) > 0
            matrix = xp.where(present, matrix, like(0.0, matrix))
        return DenseDesign(matrix)
    usable = type(X) is np.ndarray and is_in_memory(X) and X.dtype == float and absent is None
    if usable and (X.flags.c_contiguous or (X.ndim == 2 and X.flags.f_contiguous)):
        return DenseDesign(X.reshape(len(X), -1))
    return _streamed(X, absent, memory)


def _streamed(X: Any, absent: np.ndarray | None, memory: float) -> StreamedDesign:
    return (DaskDesign if is_dask(X) else StreamedDesign)(X, absent, memory)


def _in_memory(design: Design, memory: float) -> Design:
    if isinstance(design, DenseDesign) or design.copy_bytes(design.shape[1], False) > memory / 2:
        return design
    return design.columns(None, single=False)

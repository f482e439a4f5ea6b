"""Random coefficient tensors with the structures of Raskutti, Yuan and Chen, sections 4 and 5."""

from collections.abc import Sequence
from functools import reduce
from itertools import combinations
from math import prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tenreg.datasets._random import RandomState, coefficient_stream


def make_sparse_coef(
    shape: Sequence[int],
    n_active: int,
    *,
    per: int | Sequence[int] | None = None,
    random_state: RandomState = None,
) -> np.ndarray:
    """A tensor that is standard Gaussian on a few random entries, fibers or slices.

    Parameters
    ----------
    shape : sequence of int
    n_active : int
        The number of non-zero groups.
    per : int or sequence of int, optional
        The axes that index the groups, as in ``Group``: ``per=2`` for slices ``T[:, :, k]``,
        ``per=(1, 2)`` for fibers ``T[:, j, k]``. By default each entry is a group.
    random_state : int or Generator, optional
    """
    rng = coefficient_stream(random_state)
    axes = range(len(shape)) if per is None else normalize_axis_tuple(per, len(shape), "per")
    grid = [size if axis in axes else 1 for axis, size in enumerate(shape)]
    check_count("n_active", n_active, prod(grid))
    active = rng.permutation(prod(grid)).reshape(grid) < n_active
    return np.where(active, rng.standard_normal(shape), 0.0)


def make_low_rank_slices_coef(
    shape: Sequence[int],
    n_active: int,
    rank: int,
    *,
    per: int = 2,
    random_state: RandomState = None,
) -> np.ndarray:
    """A third-order tensor with a few non-zero slices, each a truncated Gaussian matrix.

    Parameters
    ----------
    shape : sequence of three int
    n_active : int
        The number of non-zero slices, which lie at random positions.
    rank : int
        The rank at which each slice's singular value decomposition is cut.
    per : int, default=2
        The axis that indexes the slices.
    random_state : int or Generator, optional
    """
    if len(shape) != 3:
        raise ValueError(f"shape must have three axes, got {tuple(shape)}.")
    rng = coefficient_stream(random_state)
    coef = np.zeros(shape)
    slices = np.moveaxis(coef, normalize_axis_index(per, 3, "per"), 0)
    check_count("n_active", n_active, len(slices))
    for index in rng.choice(len(slices), n_active, replace=False):
        slices[index] = make_tucker_coef(slices.shape[1:], rank, random_state=rng)
    return coef


def make_tucker_coef(
    shape: Sequence[int], rank: int | Sequence[int], *, random_state: RandomState = None
) -> np.ndarray:
    """A standard Gaussian tensor cut to a Tucker rank by sequentially truncated HOSVD.

    It is not rescaled. With ``sigma=10`` this gives the signal-to-noise ratios in the paper's
    Table 1. For a matrix it is the truncated singular value decomposition.

    Parameters
    ----------
    shape : sequence of int
    rank : int or sequence of int
        The rank of each unfolding.
    random_state : int or Generator, optional
    """
    ranks = [rank] * len(shape) if isinstance(rank, int | np.integer) else list(rank)
    if len(ranks) != len(shape):
        raise ValueError(f"rank needs one value for each of {len(shape)} axes, got {rank}.")
    for size, axis_rank in zip(shape, ranks, strict=True):
        check_count("rank", axis_rank, size)
    if 0 < prod(ranks) < max(ranks) ** 2:
        raise ValueError(f"No tensor has rank {rank}: one exceeds the product of the others.")
    coef = coefficient_stream(random_state).standard_normal(shape)
    for axis, axis_rank in enumerate(ranks):
        front = np.moveaxis(coef, axis, 0)
        basis = np.linalg.svd(front.reshape(len(front), -1), full_matrices=False).U[:, :axis_rank]
        coef = np.moveaxis(np.tensordot(basis @ basis.T, front, 1), 0, axis)
    return np.ascontiguousarray(coef)


def make_cp_coef(
    shape: Sequence[int], rank: int, *, random_state: RandomState = None
) -> np.ndarray:
    """A sum of outer products of random orthonormal vectors, each with weight 1.

    Parameters
    ----------
    shape : sequence of int
    rank : int
        The number of terms, at most ``min(shape)``.
    random_state : int or Generator, optional
    """
    check_count("rank", rank, min(shape))
    rng = coefficient_stream(random_state)
    factors = [_orthonormal_columns(size, rank, rng) for size in shape]
    coef = np.zeros(shape)
    for term in range(rank):
        coef += reduce(np.multiply.outer, [factor[:, term] for factor in factors])
    return coef


def make_pairwise_coef(
    shape: Sequence[int], rank: int, *, random_state: RandomState = None
) -> np.ndarray:
    """A sum of doubly centred low-rank matrices, one for each pair of axes.

    Each matrix has unit singular values before it is centred. With ``sigma=10`` this gives the
    signal-to-noise ratios in the paper's Table 3.

    Parameters
    ----------
    shape : sequence of int
    rank : int
        The rank of each matrix, below ``min(shape)`` because centring removes one dimension.
    random_state : int or Generator, optional
    """
    if len(shape) < 2:
        raise ValueError(f"shape must have two axes or more, got {tuple(shape)}.")
    check_count("rank", rank, min(shape) - 1)
    rng = coefficient_stream(random_state)
    coef = np.zeros(shape)
    for pair in combinations(range(len(shape)), 2):
        left, right = (_orthonormal_columns(shape[axis], rank, rng) for axis in pair)
        matrix = (left - left.mean(axis=0)) @ (right - right.mean(axis=0)).T
        coef += matrix.reshape([size if axis in pair else 1 for axis, size in enumerate(shape)])
    return coef


def check_count(name: str, value: int, most: int) -> None:
    if not isinstance(value, int | np.integer) or not 0 <= value <= most:
        raise ValueError(f"{name} must be an integer from 0 to {most}, got {value!r}.")


def _orthonormal_columns(size: int, count: int, rng: np.random.Generator) -> np.ndarray:
    basis, triangle = np.linalg.qr(rng.standard_normal((size, count)))
    # QR's sign convention would make the basis non-uniform.
    return basis * np.sign(triangle.diagonal())

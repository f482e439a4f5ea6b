"""Sums of rank-one tensors.

A batch of atoms is an array ``(problems, atoms, sum(shape))``: each row holds one vector per
axis, side by side. Rows of zeros are unused.
"""

import numpy as np

from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import Axes


def factors_of(atoms: np.ndarray, shape: Axes) -> list[np.ndarray]:
    """Return views of the vectors along each axis."""
    ends = np.cumsum(shape)
    return [atoms[..., end - size : end] for size, end in zip(shape, ends, strict=True)]


def lengths_of(atoms: np.ndarray, shape: Axes) -> np.ndarray:
    """Return the length of each atom's vectors, as ``(problems, atoms, axes)``."""
    return np.sqrt(np.add.reduceat(atoms**2, np.cumsum((0, *shape[:-1])), axis=-1))


def normalized(atoms: np.ndarray, shape: Axes) -> tuple[np.ndarray, np.ndarray]:
    """Return each atom's weight, and the atoms with unit vectors."""
    lengths = lengths_of(atoms, shape)
    return lengths.prod(axis=-1), atoms / np.repeat(np.where(lengths, lengths, 1), shape, axis=-1)


def weighted(weights: np.ndarray, units: np.ndarray, shape: Axes) -> np.ndarray:
    """Undo `normalized`, spreading each weight evenly over the axes."""
    return units * weights[..., None] ** (1 / len(shape))


def _outer(factors: list[np.ndarray]) -> np.ndarray:
    product = factors[0]
    for factor in factors[1:]:
        product = (product[..., None] * factor[..., None, :]).reshape(*factor.shape[:2], -1)
    return product


def compose(atoms: np.ndarray, shape: Axes) -> np.ndarray:
    """Add up each problem's atoms."""
    if not atoms.shape[1]:
        return np.zeros((len(atoms), *shape))
    first, *rest = factors_of(atoms, shape)
    return (first.mT @ _outer(rest)).reshape(len(atoms), *shape)


def unfoldings(T: np.ndarray) -> list[np.ndarray]:
    """Return the batch `T` as ``(problems, all other axes, one axis)``, for each axis."""
    return [
        np.moveaxis(T, axis, -1).reshape(len(T), -1, T.shape[axis]) for axis in range(1, T.ndim)
    ]


def contract(unfolded: list[np.ndarray], factors: list[np.ndarray], axis: int) -> np.ndarray:
    """Contract the tensors with each atom along every axis but one."""
    return _outer(factors[:axis] + factors[axis + 1 :]) @ unfolded[axis]


def cosines(left: np.ndarray, right: np.ndarray, shape: Axes) -> np.ndarray:
    """Return the inner products between two sets of atoms."""
    pairs = zip(factors_of(left, shape), factors_of(right, shape), strict=True)
    return np.prod([one @ other.mT for one, other in pairs], axis=0)


def climb(
    T: np.ndarray, starts: np.ndarray, steps: int, accuracy: float
) -> tuple[np.ndarray, np.ndarray]:
    """Raise ``<T, atom>`` over unit atoms by power iteration; return the values and atoms."""
    shape, unfolded = T.shape[1:], unfoldings(T)
    units = normalized(starts, shape)[1]
    factors, values = factors_of(units, shape), np.zeros(units.shape[:2])
    for _ in range(steps):
        checkpoint()
        before = values
        for axis, factor in enumerate(factors):
            image = contract(unfolded, factors, axis)
            values = np.sqrt(np.vecdot(image, image))
            factor[...] = image / np.where(values, values, 1)[..., None]
        if np.all(values - before <= accuracy * values.max(axis=1, keepdims=True)):
            break
    return values, units


def best_directions(
    T: np.ndarray, generator: np.random.Generator, starts: int = 48, accuracy: float = 1e-9
) -> tuple[np.ndarray, np.ndarray]:
    """Return the highest local maxima of ``<T, atom>`` that random starts lead to, best first."""
    # Every problem gets the same starts, so that its result does not depend on its batch.
    drawn = generator.standard_normal((1, starts, sum(T.shape[1:])))
    values, units = climb(T, np.repeat(drawn, len(T), axis=0), 12, accuracy)
    values, units = climb(T, _best(values, units, starts // 3)[1], 150, accuracy)
    return _best(values, units, starts // 3)


def _best(values: np.ndarray, units: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    order = np.argsort(-values, axis=1)[:, :count]
    return np.take_along_axis(values, order, 1), np.take_along_axis(units, order[..., None], 1)


def stack_atoms(sets: list[np.ndarray]) -> np.ndarray:
    """Make a batch of sets of atoms of unequal size."""
    most = max(map(len, sets))
    return np.stack([np.pad(atoms, ((0, most - len(atoms)), (0, 0))) for atoms in sets])

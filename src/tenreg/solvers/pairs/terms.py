"""One pair's matrix during a fit: an array when it is small, factors when it is large."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np
from scipy import linalg

from tenreg.designs.cells import PairCells, sample_product
from tenreg.numerics.spectral import spectral_norms, svd
from tenreg.solvers.pairs.spectrum import (
    MAX_PROVABLE_SIDE,
    leading_direction,
    prove_norm,
)

# Directions tracked beyond the current rank; new components grow out of them.
SPARE_DIRECTIONS = 8
# Without a penalty a matrix has full rank, so it must be formed.
MOST_FORMED_ENTRIES = 4_000_000
# Squares that are further apart than this leave too few digits in their difference or ratio.
WELL_CONDITIONED = 1e-6


@dataclass(frozen=True)
class Iterate:
    """The matrix ``left @ diag(values) @ right.T``, and its entries where it is observed."""

    left: np.ndarray
    values: np.ndarray
    right: np.ndarray
    entries: np.ndarray


@dataclass(frozen=True)
class Move:
    """A trial step, with squared distances from the extrapolated and the current matrix."""

    to: Iterate
    from_extrapolated: float
    from_current: float


class AbstractPairTerm(ABC):
    """The last two iterates of a pair's matrix, and the proximal step between them.

    A ``correlation`` is minus the loss gradient, at the observed entries. If the main effects are
    not shrunk, its rows and columns sum to zero, so every iterate is doubly centred.
    """

    provable = True

    def __init__(self, cells: PairCells, weight: float) -> None:
        self.cells = cells
        self.weight = weight
        rows, cols = cells.shape
        self.current = self.previous = Iterate(
            np.zeros((rows, 0)), np.zeros(0), np.zeros((cols, 0)), np.zeros(len(cells.flat))
        )

    def accept(self, move: Move) -> None:
        self.previous, self.current = self.current, move.to

    def require_formable(self) -> None:
        """Refuse a matrix that is too large for `settle_at`."""
        rows, cols = self.cells.shape
        if rows * cols > MOST_FORMED_ENTRIES:
            raise ValueError(
                f"alpha=0 would give a pair of {rows} x {cols} levels full rank, which is too "
                "large. Give alpha a positive value."
            )

    def settle_at(self, entries: np.ndarray) -> None:
        """End at the matrix that has these observed entries, and zeros elsewhere."""
        left, values, right = _svd(self.cells.as_dense(entries))
        rank = np.count_nonzero(values > 1e-10 * values[0])
        self.current = Iterate(left[:, :rank], values[:rank], right[:, :rank], entries)

    def change(self, move: Move, momentum: float) -> np.ndarray:
        """Return the step from the extrapolated matrix, at the observed entries."""
        now, before = self.current.entries, self.previous.entries
        return move.to.entries - now - momentum * (now - before)

    @abstractmethod
    def propose(self, correlation: np.ndarray, momentum: float, step: float, alpha: float) -> Move:
        """Extrapolate, step along ``correlation`` and shrink the singular values."""

    @abstractmethod
    def quick_norm(self, correlation: np.ndarray) -> float:
        """Return a cheap lower bound on the spectral norm of ``correlation``."""

    def estimated_norm(self, correlation: np.ndarray) -> float:
        """Return the spectral norm of ``correlation``, or a close lower bound on it."""
        return self.quick_norm(correlation)

    def proved_norm(self, correlation: np.ndarray, guess: float, insist: bool) -> float:
        """Return an upper bound on the spectral norm, as `prove_norm` does."""
        return self.quick_norm(correlation)


class DensePairTerm(AbstractPairTerm):
    """A matrix small enough for a full decomposition at every step."""

    def __init__(self, cells: PairCells, weight: float) -> None:
        super().__init__(cells, weight)
        self._now = self._before = self._trial = np.zeros(cells.shape)

    def propose(self, correlation: np.ndarray, momentum: float, step: float, alpha: float) -> Move:
        start = self._now + momentum * (self._now - self._before)
        moved = start + self.cells.as_dense(step * correlation)
        left, values, right = _thresholded(moved, step * alpha * self.weight)
        self._trial = (left * values) @ right.T
        return Move(
            Iterate(left, values, right, self._trial.take(self.cells.flat)),
            _square(self._trial - start),
            _square(self._trial - self._now),
        )

    def accept(self, move: Move) -> None:
        super().accept(move)
        self._before, self._now = self._now, self._trial

    def quick_norm(self, correlation: np.ndarray) -> float:
        return float(spectral_norms(self.cells.as_dense(correlation)))


class FactoredPairTerm(AbstractPairTerm):
    """A matrix that is never formed.

    Each step makes one pass of subspace iteration on "low rank plus sparse", from a basis that
    contains the current row space. The step is then the exact proximal map within a subspace
    that does at least as well as standing still, and the basis converges with the iterates.
    """

    def __init__(self, cells: PairCells, weight: float, rng: np.random.Generator) -> None:
        super().__init__(cells, weight)
        self.provable = min(cells.shape) <= MAX_PROVABLE_SIDE
        self._rng, self._moved = rng, 0.0
        self._basis = self._trial_basis = self._resized(self.current.right, rank=0)

    def propose(self, correlation: np.ndarray, momentum: float, step: float, alpha: float) -> Move:
        now, before = self.current, self.previous
        start = [(now, 1 + momentum), (before, -momentum)][: 1 + bool(momentum)]
        push = self.cells.as_sparse(step * correlation)
        columns = push @ self._basis
        for own, factor in start:
            columns += own.left @ (factor * own.values[:, None] * (own.right.T @ self._basis))
        columns = _tall_svd(columns)[0]
        rows, overlaps = push.T @ columns, [own.left.T @ columns for own, _ in start]
        for (own, factor), overlap in zip(start, overlaps, strict=True):
            rows += own.right @ (factor * own.values[:, None] * overlap)
        basis, values, rotation = _tall_svd(rows)
        rotation, values, right = _shrink(rotation, values, basis, step * alpha * self.weight)
        left, right, self._trial_basis = columns @ rotation, np.ascontiguousarray(right), basis
        entries = sample_product(left, right * values, self.cells.rows, self.cells.cols)
        trial = Iterate(left, values, right, entries)
        apart = [
            _squared_distance(trial, own, overlap @ rotation)
            for (own, _), overlap in zip(start, overlaps, strict=True)
        ]
        from_current, from_before = apart[0], apart[-1]
        # Stewart's theorem gives the distance to a point on the line through the two.
        beyond = (1 + momentum) * (from_current + momentum * self._moved) - momentum * from_before
        return Move(trial, max(beyond, 1e-10 * from_current), from_current)

    def accept(self, move: Move) -> None:
        super().accept(move)
        self._moved = move.from_current
        self._basis = self._resized(self._trial_basis, len(move.to.values))

    def quick_norm(self, correlation: np.ndarray) -> float:
        return float(spectral_norms(self.cells.as_sparse(correlation) @ self._basis))

    def estimated_norm(self, correlation: np.ndarray) -> float:
        # The direction stays in the basis, so that the next step can use what was missed.
        direction = leading_direction(
            self.cells.as_sparse(correlation), self.current.right, self._rng
        )
        self._basis = _orthonormal(np.hstack([self._basis, direction]))
        return self.quick_norm(correlation)

    def proved_norm(self, correlation: np.ndarray, guess: float, insist: bool) -> float:
        if not correlation.any():
            return 0.0
        return (
            prove_norm(self.cells.as_sparse(correlation), guess, insist)
            if self.provable
            else self.quick_norm(correlation)
        )

    def _resized(self, basis: np.ndarray, rank: int) -> np.ndarray:
        width = min(rank + max(SPARE_DIRECTIONS, rank // 4), *self.cells.shape)
        if width <= basis.shape[1]:
            return np.ascontiguousarray(basis[:, :width])
        fresh = self._rng.standard_normal((len(basis), width - basis.shape[1]))
        return np.hstack([basis, _orthonormal(fresh - basis @ (basis.T @ fresh))])


def pair_term(cells: PairCells, weight: float, rng: np.random.Generator) -> AbstractPairTerm:
    """Choose how to hold a pair's matrix, by the cost of a full decomposition."""
    short, long = sorted(cells.shape)
    # Factors of a thin matrix, with their spare directions, are as large as the matrix.
    if short <= 4 * SPARE_DIRECTIONS or short * short * long <= 150**3:
        return DensePairTerm(cells, weight)
    return FactoredPairTerm(cells, weight, rng)


def _svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    left, values, right = svd(matrix)
    return left, values, right.T


def _shrink(
    left: np.ndarray, values: np.ndarray, right: np.ndarray, threshold: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    rank = np.count_nonzero(values > threshold + 1e-13 * values[0])
    return left[:, :rank], values[:rank] - threshold, right[:, :rank]


def _thresholded(matrix: np.ndarray, threshold: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Shrink the singular values, through the smaller Gram matrix if that loses little."""
    if len(matrix) < matrix.shape[1]:
        return _thresholded(matrix.T, threshold)[::-1]
    gram = matrix.T @ matrix
    if threshold**2 < WELL_CONDITIONED * gram.trace():
        return _shrink(*_svd(matrix), threshold)
    # Most pairs of a wide table stay zero, which a Cholesky factor shows at a tenth of the cost.
    if not linalg.lapack.dpotrf(threshold**2 * np.eye(len(gram)) - gram)[1]:
        return matrix[:, :0], np.zeros(0), gram[:, :0]
    squares, right = np.linalg.eigh(gram)
    values = np.sqrt(squares[::-1].clip(0))
    right, shrunk, _ = _shrink(right[:, ::-1], values, right, threshold)
    return matrix @ (right / values[: len(shrunk)]), shrunk, right


def _tall_svd(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Decompose through the Gram matrix, which is several times as fast, if that loses little."""
    squares, right = np.linalg.eigh(matrix.T @ matrix)
    if len(squares) > len(matrix) or not squares[0] > WELL_CONDITIONED * squares[-1]:
        return _svd(matrix)
    values, right = np.sqrt(squares[::-1]), right[:, ::-1]
    return matrix @ (right / values), values, right


def _orthonormal(columns: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(linalg.qr(columns, mode="economic", check_finite=False)[0])


def _square(matrix: np.ndarray) -> float:
    return float(np.vdot(matrix, matrix))


def _squared_distance(one: Iterate, other: Iterate, left_overlap: np.ndarray) -> float:
    overlap, size = other.right.T @ one.right, one.values @ one.values + other.values @ other.values
    expanded = size - 2 * other.values @ (overlap * left_overlap) @ one.values
    if expanded > WELL_CONDITIONED * size:
        return float(expanded)
    # Splitting along one's row space subtracts before squaring, which keeps the shortest steps.
    outside = (other.right - one.right @ overlap.T) * other.values
    return _square(one.left * one.values - other.left * other.values @ overlap) + _square(outside)

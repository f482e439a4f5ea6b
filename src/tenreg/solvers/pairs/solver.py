"""Accelerated proximal gradient for low-rank pair terms on observed cells.

The main effects are minimised out at every step. Each pair has its own step length, found by
backtracking: along low-rank directions the curvature of a sparsely observed pair is far below
its worst case, and it differs between pairs by orders of magnitude.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from tenreg.designs.cells import ObservedCells, sample_product
from tenreg.interruption import checkpoint
from tenreg.problem.certificate import relative, relative_gap
from tenreg.problem.problem import Settings
from tenreg.solvers.pairs.terms import Move, pair_term

type Pair = tuple[int, int]

STEPS_PER_CHECK = 5
CURVATURE_DECAY = 0.9
CURVATURE_GROWTH = 1.5
# Differences below this share of alpha_max are rounding error.
ROUNDING = 1e-10


@dataclass(frozen=True)
class PairwiseEffects:
    """A fitted model on level numbers. Each pair's matrix is ``left @ right.T``."""

    intercept: float
    main: list[np.ndarray]
    factors: dict[Pair, tuple[np.ndarray, np.ndarray]]

    def predict(self, codes: np.ndarray) -> np.ndarray:
        """Sum the terms whose levels are all known; the code -1 marks an unknown level."""
        known = codes >= 0
        prediction = np.full(codes.shape[1], self.intercept)
        for a, effect in enumerate(self.main):
            prediction += known[a] * effect.take(codes[a])
        for (a, b), (left, right) in self.factors.items():
            both = known[a] & known[b]
            prediction[both] += sample_product(left, right, codes[a, both], codes[b, both])
        return prediction


@dataclass(frozen=True)
class Convergence:
    """How a solve ended."""

    gap: float
    n_iter: int
    certified: bool


class PairSolver:
    """Solves one table at any sequence of alphas, each from the solution before.

    Zero, if it occurs, comes last.

    ``pair_weights`` multiply the nuclear norms. A pair that it omits is held at zero.
    """

    def __init__(
        self, cells: ObservedCells, pair_weights: Mapping[Pair, float], rng: np.random.Generator
    ) -> None:
        self._cells = cells
        self._pairs = list(pair_weights)
        self._terms = [pair_term(cells.pairs[p], w, rng) for p, w in pair_weights.items()]
        self._residual = self._previous_residual = cells.target
        self._empty_loss = self._loss()
        # No step can see more curvature than this, so backtracking always ends.
        self._safe_curvature = len(self._terms) * np.array(
            [term.cells.weights.max() for term in self._terms]
        )
        self._curvature = np.array([2 / np.prod(term.cells.shape) for term in self._terms])
        self.alpha_max = max(self._estimated_norms(self._correlations(cells.target)), default=0.0)

    def solve(self, alpha: float, settings: Settings, *, prove: bool = True) -> Convergence:
        """Iterate until the relative gap is at most ``tol``.

        With ``prove=False``, the spectral norms of large pairs are only estimated.
        """
        if alpha == 0:
            return self._least_squares(settings.max_iter)
        tol, max_iter = settings.tol, settings.max_iter
        # Just below alpha_max the empty model is within tol, but has the wrong rank.
        stays_empty = self._penalty() == 0 and alpha >= self.alpha_max * (1 - ROUNDING)
        n_iter, next_check = 0, 0 if stays_empty else STEPS_PER_CHECK
        since_restart, last_lengths = 0, np.zeros(len(self._terms))
        while True:
            if n_iter >= min(next_check, max_iter):
                final = stays_empty or n_iter >= max_iter
                gap = self._checked_gap(alpha, tol, prove=prove, final=final)
                if gap <= tol or final:
                    provable = all(term.provable for term in self._terms)
                    certified = prove and provable and self._cells.exact
                    return Convergence(gap, n_iter, certified)
                next_check = n_iter + max(STEPS_PER_CHECK, n_iter // 20)
            checkpoint()
            momentum = since_restart / (since_restart + 3)
            moves = self._step(alpha, momentum)
            lengths = np.array([move.from_current for move in moves])
            corrections = np.array([move.from_extrapolated for move in moves])
            # The gradient restart test, written with the three sides of the step's triangle.
            overshot = self._curvature @ (momentum**2 * last_lengths - corrections - lengths) > 0
            since_restart, last_lengths = 0 if overshot else since_restart + 1, lengths
            n_iter += 1

    def has_waiting_pair(self) -> bool:
        """Tell whether a pair is still zero that a smaller alpha could bring in."""
        return any(
            not len(term.current.values)
            and term.quick_norm(correlation) > ROUNDING * self.alpha_max
            for term, correlation in zip(
                self._terms, self._correlations(self._residual), strict=True
            )
        )

    def effects(self) -> PairwiseEffects:
        """Return the current model, each singular value shared equally by its two factors."""
        fitted = self._interactions([term.current.entries for term in self._terms])
        factors = {
            pair: (np.zeros((cells.shape[0], 0)), np.zeros((cells.shape[1], 0)))
            for pair, cells in self._cells.pairs.items()
        }
        for pair, term in zip(self._pairs, self._terms, strict=True):
            left, right = term.current.left, term.current.right
            # Fixing the signs keeps the factors the same from one LAPACK to another.
            largest = left[np.abs(left).argmax(axis=0), np.arange(left.shape[1])]
            scale = np.sign(largest) * np.sqrt(term.current.values)
            factors[pair] = (left * scale, right * scale)
        return PairwiseEffects(*self._cells.free_terms(fitted), factors)

    def _least_squares(self, max_iter: int) -> Convergence:
        """Fit without a penalty. LSQR from zero finds the pair terms of least Frobenius norm."""
        cells, terms = self._cells, self._terms
        if not terms or not cells.target.any():
            return Convergence(0.0, 0, cells.exact)
        for term in terms:
            term.require_formable()
        roots, ends = np.sqrt(cells.weights), np.cumsum([len(term.cells.flat) for term in terms])

        def fitted(entries: np.ndarray) -> np.ndarray:
            return cells.remove_main_effects(self._interactions(np.split(entries, ends[:-1])))

        operator = LinearOperator(
            (len(roots), ends[-1]),
            matvec=lambda entries: roots * fitted(entries),
            rmatvec=lambda v: np.concatenate(
                self._correlations(cells.remove_main_effects(v / roots))
            ),
            dtype=float,
        )
        unit = np.sqrt(cells.mean_square(cells.target))
        entries, _, n_iter, missed, _, norm, condition, slope, *_ = lsqr(
            operator, roots * cells.target / unit, atol=1e-12, btol=1e-12, iter_lim=max_iter
        )
        for term, own in zip(terms, np.split(unit * entries, ends[:-1]), strict=True):
            term.settle_at(own)
        self._residual = self._previous_residual = cells.target - fitted(unit * entries)
        # LSQR estimates the smallest singular value, which turns the gradient into an excess loss.
        excess = (unit * min(missed, slope * condition / (norm or 1.0))) ** 2 / 2
        return Convergence(float(relative(excess, self._loss(), self._empty_loss)), n_iter, False)

    def _step(self, alpha: float, momentum: float) -> list[Move]:
        cells, terms = self._cells, self._terms
        start = self._residual + momentum * (self._residual - self._previous_residual)
        correlations = self._correlations(start)
        trials: dict[int, Move] = {}
        stale = np.ones(len(terms), dtype=bool)
        while stale.any():
            for k in np.flatnonzero(stale).tolist():
                trials[k] = terms[k].propose(
                    correlations[k], momentum, 1 / self._curvature[k], alpha
                )
            moves = list(trials.values())
            fitted = self._interactions([move.to.entries for move in moves])
            residual = cells.remove_main_effects(cells.target - fitted)
            change = cells.mean_square(residual - start)
            lengths = np.array([move.from_extrapolated for move in moves])
            needed = self._curvature_needed(moves, momentum, change, lengths)
            if change <= self._curvature @ lengths:
                break
            stale = needed > self._curvature
            raised = np.minimum(CURVATURE_GROWTH * needed, self._safe_curvature)
            self._curvature = np.where(stale, raised, self._curvature)
        for term, move in zip(terms, moves, strict=True):
            term.accept(move)
        self._previous_residual, self._residual = self._residual, residual
        relaxed = np.maximum(CURVATURE_DECAY * self._curvature, needed)
        self._curvature = np.where(lengths > 0, relaxed, self._curvature)
        return moves

    def _curvature_needed(
        self, moves: list[Move], momentum: float, change: float, lengths: np.ndarray
    ) -> np.ndarray:
        """Share the step's change in fit among the pairs, per unit of their squared length."""
        seen = np.array(
            [term.seen_change(m, momentum) for term, m in zip(self._terms, moves, strict=True)]
        )
        shares = change * (seen / (seen.sum() or 1.0))
        needed = np.divide(shares, lengths, out=np.zeros_like(shares), where=lengths > 0)
        # The floor keeps steps finite where the loss is flat.
        return np.clip(needed, 1e-8 * self._safe_curvature, self._safe_curvature)

    def _checked_gap(self, alpha: float, tol: float, *, prove: bool, final: bool) -> float:
        """Return the gap, going on to a costlier spectral norm only while it is within tol."""
        correlations = self._correlations(self._residual)
        paired = list(zip(self._terms, correlations, strict=True))
        gap = self._gap(
            alpha, correlations, [t.quick_norm(correlation) / t.weight for t, correlation in paired]
        )
        if gap > tol and not final:
            return gap
        norms = self._estimated_norms(correlations)
        gap = self._gap(alpha, correlations, norms)
        if not prove or (gap > tol and not final):
            return gap
        # Spend part of the room left under tol on a margin that the proof can confirm.
        guess = max(max(norms, default=0.0) * (1 + abs(tol - gap) / 2), alpha)
        proved = [
            t.proved_norm(correlation, guess * t.weight) / t.weight for t, correlation in paired
        ]
        return self._gap(alpha, correlations, proved)

    def _gap(self, alpha: float, correlations: list[np.ndarray], norms: list[float]) -> float:
        loss = self._loss()
        alignment = sum(
            float(correlation @ term.current.entries)
            for term, correlation in zip(self._terms, correlations, strict=True)
        )
        gap = relative_gap(
            smooth=np.asarray(loss),
            slack=lambda scale: (1 - scale) ** 2 * loss,
            penalty=np.asarray(self._penalty()),
            alignment=np.asarray(alignment),
            dual_norm=np.asarray(max(norms, default=0.0)),
            alpha=np.asarray(alpha),
            empty=np.asarray(self._empty_loss),
        )
        return float(gap)

    def _estimated_norms(self, correlations: list[np.ndarray]) -> list[float]:
        return [
            term.estimated_norm(correlation) / term.weight
            for term, correlation in zip(self._terms, correlations, strict=True)
        ]

    def _loss(self) -> float:
        return self._cells.mean_square(self._residual) / 2 + self._cells.within_loss

    def _penalty(self) -> float:
        return sum(term.weight * float(term.current.values.sum()) for term in self._terms)

    def _correlations(self, residual: np.ndarray) -> list[np.ndarray]:
        weighted = self._cells.weights * residual
        return [term.cells.totals(weighted) for term in self._terms]

    def _interactions(self, entries: list[np.ndarray]) -> np.ndarray:
        fitted = np.zeros_like(self._cells.target)
        for term, values in zip(self._terms, entries, strict=True):
            fitted += values.take(term.cells.entry_of_cell)
        return fitted

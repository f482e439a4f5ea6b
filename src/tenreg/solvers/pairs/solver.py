"""Accelerated proximal gradient for low-rank pair terms on observed cells.

The effects are minimised out at every step. Each pair has its own step length, found by
backtracking: along low-rank directions the curvature of a sparsely observed pair is far below
its worst case, and it differs between pairs by orders of magnitude.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse.linalg import LinearOperator, lsqr

from tenreg.designs.cells import Pair
from tenreg.interruption import checkpoint
from tenreg.numerics.arrays import divide
from tenreg.problem.certificate import relative, relative_gap
from tenreg.problem.problem import Settings
from tenreg.solvers.pairs.effects import Effect, Smoother
from tenreg.solvers.pairs.problem import Sample, Shrinkage, Terms
from tenreg.solvers.pairs.terms import FactoredPairTerm, Move, pair_term

STEPS_PER_CHECK = 5
# Shares by which a bound that is to be proved may exceed the estimate, widest first.
MARGINS = 0.7 ** np.arange(6, 100)
CURVATURE_DECAY = 0.9
CURVATURE_GROWTH = 1.5
# Differences below this share of alpha_max are rounding error.
ROUNDING = 1e-10
# Between proofs, shrunken effects follow each step only to this share of its pull on them.
STEP_ACCURACY = 0.03


@dataclass(frozen=True)
class Convergence:
    """How a solve ended."""

    gap: float
    n_iter: int
    certified: bool


class _State(NamedTuple):
    """The residual in each cell, and the parameters of the effects."""

    residual: np.ndarray
    coef: np.ndarray

    def minus(self, other: _State) -> _State:
        return _State(self.residual - other.residual, self.coef - other.coef)


class PairSolver:
    """Solves one table at any sequence of alphas, each from the solution before.

    Zero, if it occurs, comes last.

    ``pair_weights`` multiply the nuclear norms. A pair that it omits is held at zero.
    """

    def __init__(
        self,
        sample: Sample,
        shrinkage: Shrinkage,
        pair_weights: Mapping[Pair, float],
        rng: np.random.Generator,
        start: np.ndarray | None = None,
    ) -> None:
        self._sample, self._shrinkage, self._pairs = sample, shrinkage, list(pair_weights)
        pairs, self._matrix = sample.cells.pairs, shrinkage.blocks.matrix
        self._terms = [pair_term(pairs[p], w, rng) for p, w in pair_weights.items()]
        self._scales = [shrinkage.entry_scales(pair) for pair in self._pairs]
        self._seen = [
            term.cells.totals(sample.weights) * scale**2
            for term, scale in zip(self._terms, self._scales, strict=True)
        ]
        self._relief, self._smoother = 1.0, self._smoother_at(1.0)
        # Unpenalized effects must be exact, so that every iterate stays doubly centred.
        self._accuracy = STEP_ACCURACY if shrinkage.scales else 0.0
        start = np.zeros(self._matrix.shape[1]) if start is None else start
        self._target = sample.means
        self._now = self._before = self._state(self._target, start, self._accuracy**3)
        # An additive y leaves only rounding error, which pair terms must not be fitted to.
        if self._square(self._now) <= 1e-22 * (sample.weights @ sample.means**2):
            self._target = self._matrix @ self._now.coef
            self._now = self._before = _State(0 * self._target, self._now.coef)
        self._empty_loss = self._loss()
        # No step can see more curvature than this, so backtracking always ends.
        slots = sum(len(term.cells.entry_of_cell) for term in self._terms)
        self._safe_curvature = slots * np.array([seen.max() for seen in self._seen])
        self._curvature = np.array(
            [
                2 * seen.sum() / np.prod(pairs[p].shape)
                for p, seen in zip(self._pairs, self._seen, strict=True)
            ]
        )

    @cached_property
    def alpha_max(self) -> float:
        """The least alpha at which every pair's matrix is zero. Ask before any solve."""
        return max(self._estimated_norms(self._correlations(self._now.residual)), default=0.0)

    @property
    def coef(self) -> np.ndarray:
        """The parameters of the effects."""
        return self._now.coef

    @property
    def predictions(self) -> np.ndarray:
        """The fit in every cell, also in those without weight."""
        return self._target - self._now.residual

    @property
    def ranks(self) -> dict[Pair, int]:
        """Of each pair's matrix."""
        return {p: len(t.current.values) for p, t in zip(self._pairs, self._terms, strict=True)}

    @property
    def work(self) -> float:
        """The cost of a step on the matrices that are too large to form, in sparse products."""
        large = (term for term in self._terms if isinstance(term, FactoredPairTerm))
        # Dense products with the factors run about six times as fast.
        return sum(
            rank * (len(term.cells.flat) + sum(term.cells.shape) * rank / 6)
            for term in large
            if (rank := len(term.current.values))
        )

    def reweigh(self, pair_weights: Mapping[Pair, float], relief: float) -> None:
        """Change the factors on the norms, and that on the ridges of all effects but the cells'."""
        for pair, term in zip(self._pairs, self._terms, strict=True):
            term.weight = pair_weights[pair]
        if relief != self._relief:
            self._relief, self._smoother = relief, self._smoother_at(relief)
            self._now = self._before = self._refitted(self._accuracy**2)

    def _smoother_at(self, relief: float) -> Smoother:
        ridges = self._shrinkage.ridges.items()
        eased = {effect: own * (1.0 if effect.kind == "cell" else relief) for effect, own in ridges}
        smoother = Smoother(self._shrinkage.blocks, eased, self._sample.weights)
        smoother.invert_if_small()
        return smoother

    def _refitted(self, accuracy: float) -> _State:
        return self._state(self._now.residual + self._matrix @ self.coef, self.coef, accuracy)

    def pair_fits(self, cells: np.ndarray) -> np.ndarray:
        """Return what each pair adds in some cells: its matrix, and its effects if it has any."""
        effects, fits = self._shrinkage.blocks.split(self.coef), []
        for pair, term, scale in zip(self._pairs, self._terms, self._scales, strict=True):
            entries = scale * term.current.entries + effects.get(Effect("cell", pair), 0.0)
            fits.append(entries[term.cells.entry_of_cell[:, cells]].sum(axis=0))
        return np.reshape(fits, (-1, len(cells)))

    def solve(self, alpha: float, settings: Settings, *, prove: bool = True) -> Convergence:
        """Iterate until the relative gap is at most ``tol``.

        With ``prove=False``, the spectral norms of large pairs are only estimated.
        """
        if alpha == 0:
            return self._least_squares(settings.max_iter)
        tol, max_iter = settings.tol, settings.max_iter
        # Just below alpha_max the empty model is within tol, but has the wrong rank.
        stays_empty = prove and self._penalty() == 0 and alpha >= self.alpha_max * (1 - ROUNDING)
        n_iter, next_check = 0, 0 if stays_empty else STEPS_PER_CHECK
        since_restart, last_lengths = 0, np.zeros(len(self._terms))
        while True:
            if n_iter >= min(next_check, max_iter):
                final = stays_empty or n_iter >= max_iter
                gap = self._checked_gap(alpha, tol, prove=prove, final=final)
                if gap <= tol or final:
                    provable = all(term.provable for term in self._terms)
                    certified = prove and provable and self._smoother.exact
                    return Convergence(gap, n_iter, certified)
                next_check = n_iter + max(STEPS_PER_CHECK, n_iter // 20)
            checkpoint()
            momentum = since_restart / (since_restart + 3)
            before = self._loss() + alpha * self._penalty()
            moves = self._step(alpha, momentum)
            lengths = np.array([move.from_current for move in moves])
            corrections = np.array([move.from_extrapolated for move in moves])
            # The gradient restart test, written with the three sides of the step's triangle.
            overshot = self._curvature @ (momentum**2 * last_lengths - corrections - lengths) > 0
            if self._accuracy and self._loss() + alpha * self._penalty() > before:
                # Long steps amplify the effects' error, and would diverge if it stayed as large.
                overshot, self._accuracy = True, self._accuracy / 10
            since_restart, last_lengths = 0 if overshot else since_restart + 1, lengths
            n_iter += 1

    def has_waiting_pair(self, alpha_max: float) -> bool:
        """Tell whether a pair is still zero that a smaller alpha could bring in."""
        return any(
            not len(term.current.values) and term.quick_norm(correlation) > ROUNDING * alpha_max
            for term, correlation in zip(
                self._terms, self._correlations(self._now.residual), strict=True
            )
        )

    def terms(self) -> Terms:
        """Return the current model."""
        factors, scales = {}, self._shrinkage.scales
        for (a, b), term in zip(self._pairs, self._terms, strict=True):
            left, right = term.current.left * term.current.values, term.current.right
            factors[a, b] = (
                (left * scales[a][:, None], right * scales[b][:, None]) if scales else (left, right)
            )
        return Terms(self._shrinkage.blocks.split(self.coef), factors)

    def _state(self, values: np.ndarray, start: np.ndarray, accuracy: float) -> _State:
        coef = self._smoother.fit(values, start, accuracy)
        return _State(values - self._matrix @ coef, coef)

    def _square(self, state: _State) -> float:
        """Return twice the loss and the ridge penalties, which are one sum of squares."""
        return float(
            self._sample.weights @ state.residual**2 + self._smoother.ridge @ state.coef**2
        )

    def _least_squares(self, max_iter: int) -> Convergence:
        """Fit without a penalty. LSQR from zero finds the pair terms of least Frobenius norm."""
        terms, zeros = self._terms, np.zeros_like(self.coef)
        target = self._state(self._target, zeros, 0.0).residual
        if not terms or not self._now.residual.any():
            return Convergence(0.0, 0, self._smoother.exact)
        for term in terms:
            term.require_formable()
        roots = np.sqrt(self._sample.weights)
        ends = np.cumsum([len(term.cells.flat) for term in terms])

        def fitted(entries: np.ndarray) -> np.ndarray:
            return self._interactions(np.split(entries, ends[:-1]))

        operator = LinearOperator(
            (len(roots), ends[-1]),
            matvec=lambda entries: roots * self._state(fitted(entries), zeros, 0.0).residual,
            rmatvec=lambda v: np.concatenate(
                self._correlations(self._state(divide(v, roots), zeros, 0.0).residual)
            ),
            dtype=float,
        )
        unit = np.linalg.norm(roots * target)
        entries, _, n_iter, missed, _, norm, condition, slope, *_ = lsqr(
            operator, roots * target / unit, atol=1e-12, btol=1e-12, iter_lim=max_iter
        )
        for term, own in zip(terms, np.split(unit * entries, ends[:-1]), strict=True):
            term.settle_at(own)
        self._now = self._before = self._state(self._target - fitted(unit * entries), zeros, 0.0)
        # LSQR estimates the smallest singular value, which turns the gradient into an excess loss.
        excess = (unit * min(missed, slope * condition / (norm or 1.0))) ** 2 / 2
        return Convergence(float(relative(excess, self._loss(), self._empty_loss)), n_iter, False)

    def _step(self, alpha: float, momentum: float) -> list[Move]:
        terms, last = self._terms, self._now.minus(self._before)
        start = _State(
            self._now.residual + momentum * last.residual, self.coef + momentum * last.coef
        )
        correlations = self._correlations(start.residual)
        trials: dict[int, Move] = {}
        stale = np.ones(len(terms), dtype=bool)
        while stale.any():
            for k in np.flatnonzero(stale).tolist():
                trials[k] = terms[k].propose(
                    correlations[k], momentum, 1 / self._curvature[k], alpha
                )
            moves = list(trials.values())
            fitted = self._interactions([move.to.entries for move in moves])
            state = self._state(self._target - fitted, start.coef, self._accuracy)
            change = self._square(state.minus(start))
            lengths = np.array([move.from_extrapolated for move in moves])
            needed = self._curvature_needed(moves, momentum, change, lengths)
            if change <= self._curvature @ lengths:
                break
            stale = needed > self._curvature
            raised = np.minimum(CURVATURE_GROWTH * needed, self._safe_curvature)
            self._curvature = np.where(stale, raised, self._curvature)
        for term, move in zip(terms, moves, strict=True):
            term.accept(move)
        self._before, self._now = self._now, state
        relaxed = np.maximum(CURVATURE_DECAY * self._curvature, needed)
        self._curvature = np.where(lengths > 0, relaxed, self._curvature)
        return moves

    def _curvature_needed(
        self, moves: list[Move], momentum: float, change: float, lengths: np.ndarray
    ) -> np.ndarray:
        """Share the step's change in fit among the pairs, per unit of their squared length."""
        seen = np.array(
            [
                weights @ term.change(move, momentum) ** 2
                for term, move, weights in zip(self._terms, moves, self._seen, strict=True)
            ]
        )
        shares = change * (seen / (seen.sum() or 1.0))
        needed = np.divide(shares, lengths, out=np.zeros_like(shares), where=lengths > 0)
        # The floor keeps steps finite where the loss is flat.
        return np.clip(needed, 1e-8 * self._safe_curvature, self._safe_curvature)

    def _checked_gap(self, alpha: float, tol: float, *, prove: bool, final: bool) -> float:
        """Return the gap or more, trying a costlier spectral norm only while it is within tol."""
        correlations = self._correlations(self._now.residual)
        paired = list(zip(self._terms, correlations, strict=True))
        gap = self._gap(
            alpha, correlations, [t.quick_norm(correlation) / t.weight for t, correlation in paired]
        )
        if (gap > tol and not final) or not prove:
            return gap
        # The residual is a point of the dual only where the effects are at their optimum.
        self._now = self._refitted(0.0)
        correlations = self._correlations(self._now.residual)
        paired = list(zip(self._terms, correlations, strict=True))
        norms = self._estimated_norms(correlations)
        gap = self._gap(alpha, correlations, norms)
        is_dear = self.work and all(term.provable for term in self._terms)
        if gap > tol * (0.5 if is_dear else 1.0) and not final:
            return np.inf
        # A proof that fails is dear, so it gets the widest margin that tol leaves room for.
        guesses = max([*norms, alpha]) * (1 + MARGINS)
        guess = next(
            (g for g in guesses if self._gap(alpha, correlations, [g]) <= tol), guesses[-1]
        )
        proved = [
            t.proved_norm(correlation, guess * t.weight, final) / t.weight
            for t, correlation in paired
        ]
        return np.inf if np.inf in proved else self._gap(alpha, correlations, proved)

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
        return (self._square(self._now) + self._sample.within) / 2

    def _penalty(self) -> float:
        return sum(term.weight * float(term.current.values.sum()) for term in self._terms)

    def _correlations(self, residual: np.ndarray) -> list[np.ndarray]:
        weighted, scaled = (
            self._sample.weights * residual,
            zip(self._terms, self._scales, strict=True),
        )
        return [scale * term.cells.totals(weighted) for term, scale in scaled]

    def _interactions(self, entries: list[np.ndarray]) -> np.ndarray:
        fitted = np.zeros_like(self._target)
        for term, scale, values in zip(self._terms, self._scales, entries, strict=True):
            if values.any():
                fitted += term.cells.spread(scale * values)
        return fitted

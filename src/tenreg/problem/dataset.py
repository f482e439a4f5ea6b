"""One data set and its folds, from which problems with different settings are made."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from tenreg.designs.base import Design
from tenreg.designs.folds import Folds
from tenreg.designs.gaps import Gaps
from tenreg.losses import Loss
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import Axes, like, to_numpy
from tenreg.penalties.axes import Names, positions
from tenreg.penalties.base import Penalty
from tenreg.penalties.cone import Pairs
from tenreg.penalties.graph import Graph
from tenreg.problem.problem import Problem
from tenreg.problem.scaling import column_scales, rare_lifts, spreads_differ
from tenreg.problem.symmetry import NEAR, symmetric_pairs


@dataclass(frozen=True, eq=False)
class Choice:
    """The settings that define a problem, apart from alpha, as a user would write them."""

    penalty: Penalty | None
    ridge: Any = 0.0
    standardize: bool = False
    smooth: Mapping[Any, float] | None = None
    scale_responses: bool = False


@dataclass(frozen=True, eq=False)
class Dataset:
    """Data, loss and folds.

    Attributes
    ----------
    covariates, responses : tuple of int
        The shapes of one sample of X and of y.
    names : sequence of str or None
        The names of the coefficients' axes.
    centred : bool
        Whether the model has an intercept.
    scale_per : tuple of int or None
        The covariate axes that scales vary along, if the user chose them.
    source : Dataset or None
        The real samples, if these rows only have their moments.
    gaps : Gaps or None
        The missing values of X. `design` fills them from the rows that have weight.
    absent : array of int or None
        The columns that the user's mask leaves out.
    """

    design: Design
    loss: Loss
    covariates: Axes
    responses: Axes
    names: Names = None
    centred: bool = True
    scale_per: Axes | None = None
    memory: float = 1e9
    source: Dataset | None = None
    cache: dict[Any, Any] = field(default_factory=dict)
    gaps: Gaps | None = None
    absent: np.ndarray | None = None

    def __getstate__(self) -> dict[str, Any]:
        # Workers of a cluster rebuild copies of the design faster than they could receive them.
        return self.__dict__ | {"cache": {}, "source": None, "gaps": None}

    @property
    def shape(self) -> Axes:
        """The shape of the coefficient tensor."""
        return self.covariates + self.responses

    def with_folds(self, membership: np.ndarray) -> Dataset:
        """Return the dataset whose folds train on each row as often as `membership` says."""
        loss = replace(self.loss, folds=replace(self.loss.folds, membership=membership))
        return replace(self, loss=loss.with_finite_optimum(), cache={})

    def without(self, rows: np.ndarray) -> Dataset:
        """Return the dataset with no weight on some rows."""
        if not len(rows):
            return self
        weights = self.loss.folds.weights.copy()
        weights[rows] = 0
        loss = replace(self.loss, folds=Folds.whole(weights)).with_finite_optimum()
        design = self.gaps.filled(self.gaps.means(weights[None])) if self.gaps else self.design
        return replace(self, design=design, loss=loss, cache={})

    def apart(self) -> Dataset:
        """Return the same data without its copies and Gram matrices, for another thread."""
        return replace(self, cache={})

    def on_rows(self, rows: np.ndarray, design: Design, weights: np.ndarray) -> Dataset:
        """Return the dataset of some rows, given their covariates and weights."""
        loss = self.loss.on_rows(rows, weights)
        return replace(self, design=design, loss=loss, source=None, cache={}, gaps=None)

    def complete(self, partial: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return each fold's free terms and predictions, given the covariates' share of those."""
        problem = self.problem(Choice(None))[0]
        partial = partial + np.zeros((problem.n_folds, *self.loss.targets.shape))
        return problem.complete(partial, np.arange(problem.n_folds), partial)

    @property
    def is_tall(self) -> bool:
        """Whether each fold has several samples for every column."""
        return bool(self.loss.folds.sizes.min() > 10 * self.design.shape[1])

    @property
    def is_dense(self) -> bool:
        """Whether X is held whole, so that a few more passes over it cost little."""
        return not self.design.is_stored and self.design.product_cost() == prod(self.design.shape)

    @cached_property
    def response_spreads(self) -> np.ndarray:
        """The variance of each response that the free terms leave, in all the samples."""
        return self.loss.whole().variances

    @cached_property
    def spreads(self) -> np.ndarray:
        """The variance of each column, from each fold's training rows."""
        return self.design.spreads(self.loss.folds, self.centred)

    @cached_property
    def rare_lifts(self) -> np.ndarray:
        """How many times its `spreads` each column should be expected to vary in new samples."""
        samples = self.source or self
        return rare_lifts(lambda: self.spreads, samples.design, samples.loss.folds)

    @cached_property
    def means(self) -> np.ndarray:
        """The mean of each column; from a sample of the rows, if X is stored."""
        design, weights = self.design, self.loss.folds.weights
        if design.is_stored:
            sample, shares = design.sample(weights)
            means = shares @ sample
        else:
            shares = (weights / weights.sum())[None, :, None]
            means = to_numpy(design.adjoint(like(shares, design.reference)))[0, :, 0]
        return means if design.offset is None else means + design.offset

    def quick_spreads(self) -> np.ndarray:
        """Return each column's variance; from a sample of the rows, if X is stored."""
        if self.design.is_stored:
            return self.design.rough_spreads(self.loss.folds.weights, self.centred)
        return self.spreads[0]

    def resolve(self, penalty: Penalty | None) -> Penalty | None:
        """Return a user's penalty with its axes as positions."""
        if not isinstance(penalty, Penalty | None):
            raise ValueError(f"penalty must be a penalty such as L1(), or None; got {penalty!r}.")
        penalty = penalty and penalty.resolve(self.shape, self.names)
        if penalty is None or self.absent is None:
            return penalty
        present = np.ones((self.design.shape[1], prod(self.responses)), bool)
        present[self.absent] = False
        return penalty.masked(present.reshape(self.shape))

    def symmetric_pairs(self, within: float = NEAR) -> Pairs:
        """Return the pairs of axes in which every sample of X, or of y, is symmetric."""
        return symmetric_pairs(self.source or self, within)

    def problem(self, choice: Choice) -> tuple[Problem, Penalty | None]:
        """Return the problem, and the penalty resolved against it."""
        penalty = self.resolve(choice.penalty)
        loss, scales = self.loss, np.ones(1)
        multiplier = self.multiplier(penalty) if choice.standardize else None
        if choice.scale_responses and loss.has_units:
            spreads = self.response_spreads.reshape(1, *self.responses)
            scales = self._scales(spreads, penalty, range(spreads.ndim - 1), len(self.covariates))[
                0
            ]
            loss = loss.in_units(scales)
        problem = Problem(
            self.design,
            loss,
            self.covariates,
            self.responses,
            self._quadratic(choice),
            multiplier,
            self.memory,
            self.cache,
            response_scales=scales,
        )
        return problem, penalty

    def multiplier(self, penalty: Penalty | None = None) -> np.ndarray:
        """Return the ``(folds, columns, 1)`` factors that standardize X for a penalty."""
        axes = range(len(self.covariates)) if self.scale_per is None else self.scale_per
        variances = (self.spreads * self.rare_lifts).reshape(-1, *self.covariates)
        return 1 / self._scales(variances, penalty, axes, 0)[..., None]

    def _scales(
        self, variances: np.ndarray, penalty: Penalty | None, axes: Sequence[int], first: int
    ) -> np.ndarray:
        """Return scales that vary along `axes` as far as that keeps the penalty's structure.

        The axes of `variances` are the folds, and then those of the coefficients from `first` on.
        """
        if penalty is None:
            return column_scales(variances, [tuple(axes)])
        if penalty.subspace(self.shape) is not None:
            # Any other scaling would take the coefficients out of the penalty's subspace.
            return column_scales(variances, [()])
        cone, even, mirrors = penalty.constraint(), set(penalty.even_axes()), []
        for pair in cone.pairs if cone else ():
            if first <= pair[0] and pair[1] < first + variances.ndim - 1 and even.isdisjoint(pair):
                mirrors.append((pair[0] - first, pair[1] - first))
            else:
                even |= set(pair)
        axes = tuple(axis for axis in axes if first + axis not in even)
        # One scale per entry would destroy the rank of the coefficients.
        groups: list[Axes] = [(axis,) for axis in axes] if penalty.low_rank() and axes else [axes]
        return column_scales(variances, groups, mirrors)

    def _quadratic(self, choice: Choice) -> Quadratic:
        try:
            ridge = np.array(choice.ridge, dtype=float)
            spread = np.broadcast_to(ridge, self.shape) if ridge.ndim else ridge
        except TypeError, ValueError:
            raise ValueError(
                f"ridge must be a number or an array that broadcasts to {self.shape}."
            ) from None
        if not 0 <= ridge.min() <= ridge.max() < np.inf:
            raise ValueError("ridge must be finite and not negative.")
        uniform = ridge.min() == ridge.max()
        ridge = (
            np.full((1, 1), ridge.min()) if uniform else spread.reshape(self.design.shape[1], -1)
        )
        if not isinstance(choice.smooth, Mapping | None):
            raise ValueError(
                f"smooth maps axes or graphs to strengths, as in {{0: 1.0}} or "
                f"{{Graph(adjacency): 1.0}}; got {choice.smooth!r}."
            )
        roughness: list[tuple[Any, float]] = []
        for spec, strength in (choice.smooth or {}).items():
            if isinstance(strength, str) or not 0 <= strength < np.inf:
                raise ValueError(f"The strength of smooth must be a number >= 0; got {strength!r}.")
            if isinstance(spec, Graph):
                links: list[Any] = [spec.differences(self.shape, self.names)]
            else:
                axes = positions(spec, len(self.shape), self.names)
                links = [axis for axis in axes if self.shape[axis] > 1]
            roughness += [(own, float(strength)) for own in links if strength]
        return Quadratic(ridge, tuple(roughness), self.shape)

    def typical_curvature(self, standardize: bool) -> float:
        """Return the loss's mean second derivative along one coefficient."""
        variance = 1.0 if standardize else float(self.spreads.mean())
        return self.loss.typical_curvature * (variance or 1.0)

    def scales_differ(self) -> bool:
        """Say whether the columns' spreads differ by more than sampling would explain."""
        return spreads_differ(self.spreads.mean(axis=0), self.loss.folds.sizes.mean())

    def response_scales_differ(self) -> bool:
        """Say the same of the responses."""
        return spreads_differ(self.response_spreads, self.loss.folds.sizes.mean())

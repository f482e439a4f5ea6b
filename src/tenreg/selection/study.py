"""One data set and its folds, from which problems with different settings are made."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from tenreg.designs.base import Design
from tenreg.losses.base import Loss
from tenreg.losses.quadratic import Quadratic
from tenreg.numerics.arrays import Axes
from tenreg.penalties.axes import Names, positions
from tenreg.penalties.base import Penalty
from tenreg.selection.scaling import column_scales
from tenreg.solvers.problem import Problem


@dataclass(frozen=True, eq=False)
class Choice:
    """The settings that define a problem, apart from alpha, as a user would write them."""

    penalty: Penalty | None
    ridge: Any = 0.0
    standardize: bool = False
    smooth: Mapping[Any, float] | None = None


@dataclass(frozen=True, eq=False)
class Study:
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
    """

    design: Design
    loss: Loss
    covariates: Axes
    responses: Axes
    names: Names = None
    centred: bool = True
    scale_per: Axes | None = None
    memory: float = 1e9
    cache: dict[Any, Any] = field(default_factory=dict)

    def __getstate__(self) -> dict[str, Any]:
        # Workers of a cluster rebuild copies of the design faster than they could receive them.
        return self.__dict__ | {"cache": {}}

    @property
    def shape(self) -> Axes:
        """The shape of the coefficient tensor."""
        return self.covariates + self.responses

    def with_folds(self, membership: np.ndarray) -> Study:
        """Return the study whose folds train on each row as often as `membership` says."""
        loss = replace(self.loss, folds=replace(self.loss.folds, membership=membership))
        return replace(self, loss=loss, cache={})

    @cached_property
    def spreads(self) -> np.ndarray:
        """The variance of each column, from each fold's training rows."""
        return self.design.spreads(self.loss.folds, self.centred)

    def pose(self, choice: Choice) -> tuple[Problem, Penalty | None]:
        """Return the problem, and the penalty resolved against it."""
        if not isinstance(choice.penalty, Penalty | None):
            raise ValueError(
                f"penalty must be a penalty such as L1(), or None; got {choice.penalty!r}."
            )
        penalty = choice.penalty and choice.penalty.resolve(self.shape, self.names)
        multiplier = None
        if choice.standardize:
            spreads = self.spreads.reshape(-1, *self.covariates)
            multiplier = 1 / column_scales(spreads, self._scale_groups(penalty))[..., None]
        problem = Problem(
            self.design,
            self.loss,
            self.covariates,
            self.responses,
            self._quadratic(choice),
            multiplier,
            self.memory,
            self.cache,
        )
        return problem, penalty

    def _scale_groups(self, penalty: Penalty | None) -> list[Axes]:
        """Return sets of axes. The scales are a product of one array over each set."""
        axes = tuple(range(len(self.covariates))) if self.scale_per is None else self.scale_per
        if penalty is None or penalty.low_rank() is None:
            return [axes]
        if penalty.subspace(self.shape) is not None:
            # Any other scaling would take the coefficients out of the penalty's subspace.
            return [()]
        # One scale per entry would destroy the rank of the coefficients.
        return [(axis,) for axis in axes] or [()]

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
                f"smooth maps axes to strengths, as in {{0: 1.0}}; got {choice.smooth!r}."
            )
        roughness = []
        for spec, strength in (choice.smooth or {}).items():
            if isinstance(strength, str) or not 0 <= strength < np.inf:
                raise ValueError(f"The strength of smooth must be a number >= 0; got {strength!r}.")
            axes = positions(spec, len(self.shape), self.names)
            roughness += [
                (axis, float(strength)) for axis in axes if strength and self.shape[axis] > 1
            ]
        return Quadratic(ridge, tuple(roughness), self.shape)

    def typical_curvature(self, standardize: bool) -> float:
        """Return the loss's mean second derivative along one coefficient."""
        variance = 1.0 if standardize else float(self.spreads.mean())
        return self.loss.curvature_bound * (variance or 1.0)

    def scales_differ(self) -> bool:
        """Say whether the columns' spreads differ by more than sampling would explain."""
        spreads = self.spreads.mean(axis=0)
        logs = np.log(spreads[spreads > 0]) / 2
        noise = (2 * self.loss.folds.sizes.mean()) ** -0.5
        return len(logs) > 1 and bool(logs.std() > 0.1 + noise or np.ptp(logs) > 0.7 + 8 * noise)

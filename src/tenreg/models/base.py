"""What the tensor regressors and classifiers share: settings, the final fit, prediction."""

import warnings
from dataclasses import KW_ONLY, dataclass
from numbers import Integral, Real
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils.validation import check_is_fitted

from tenreg.models.covariates import Schema
from tenreg.models.data import Data, prepare
from tenreg.models.labels import Labels
from tenreg.models.summary import describe
from tenreg.numerics.arrays import is_device_array, like, to_numpy
from tenreg.penalties import Penalty, Structure
from tenreg.selection.debias import blend, refit
from tenreg.selection.scaling import scale_atoms
from tenreg.selection.study import Choice
from tenreg.solvers.path import is_certified, solve
from tenreg.solvers.problem import Problem, Settings, Solution


def checked_settings(tol: Any, max_iter: Any, random_state: Any = 0) -> Settings:
    """Return the solver's settings."""
    if not isinstance(tol, Real) or not 0 < float(tol) < np.inf:
        raise ValueError(f"tol must be a positive number; got {tol!r}.")
    if not isinstance(max_iter, Integral) or max_iter < 1:
        raise ValueError(f"max_iter must be a positive integer; got {max_iter!r}.")
    if isinstance(random_state, np.random.RandomState):
        random_state = random_state.randint(2**31 - 1)
    elif not isinstance(random_state, Real | str):
        random_state = np.random.default_rng(random_state).integers(2**31)
    return Settings(float(tol), int(max_iter), checked_count("random_state", random_state, 0))


def checked_count(name: str, value: Any, least: int = 1) -> int:
    """Return a setting that must be a whole number."""
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} must be an integer of at least {least}; got {value!r}.")
    return int(value)


def checked_alpha(alpha: Any, rule: str) -> float | None:
    """Return alpha as a number, or None if it names the `rule` that will choose it."""
    if isinstance(alpha, str) and alpha == rule:
        return None
    if not isinstance(alpha, Real) or not 0 <= float(alpha) < np.inf:
        raise ValueError(f"alpha must be a finite number >= 0 or {rule!r}; got {alpha!r}.")
    return float(alpha)


def warn_if_unconverged(
    gap: float, settings: Settings, remedy: str = "Raise max_iter or alpha, or standardize."
) -> bool:
    """Return whether the largest gap of a call is within tolerance, and warn once if not."""
    if not gap <= settings.tol:
        warnings.warn(
            f"The relative duality gap is {gap:.2g} after max_iter={settings.max_iter} iterations, "
            f"above tol={settings.tol:g}. {remedy}",
            ConvergenceWarning,
            stacklevel=3,
        )
    return bool(gap <= settings.tol)


@dataclass(eq=False, repr=False)
class TensorModel(BaseEstimator):
    """A linear model with a tensor of coefficients. `TensorRegression` documents the settings."""

    penalty: Any
    _: KW_ONLY
    rank: Any = None
    scale_per: Any = None
    smooth: Any = None
    mask: Any = None
    sample_shape: Any = None
    unpenalized: Any = None
    fit_intercept: bool = True
    tol: float = 1e-4
    max_iter: int = 10_000
    max_memory: float | None = None
    warm_start: bool = False
    device: Any = None
    verbose: bool | None = None
    random_state: Any = 0

    _classifies: ClassVar[bool] = False

    def _prepare(
        self, X: Any, y: Any, sample_weight: Any, confounders: Any
    ) -> tuple[Data, Settings]:
        settings = checked_settings(self.tol, self.max_iter, self.random_state)
        if self.rank is not None and (
            np.asarray(self.rank).dtype.kind not in "iu"
            or np.min(self.rank) < 0
            or not np.any(self.rank)
        ):
            raise ValueError(
                f"rank must be a positive integer or a sequence of them; got {self.rank!r}."
            )
        data = prepare(
            X,
            y,
            sample_weight,
            confounders,
            owner=type(self).__name__,
            classify=self._classifies,
            class_weight=getattr(self, "class_weight", None),
            fit_intercept=bool(self.fit_intercept),
            sample_shape=self.sample_shape,
            unpenalized=self.unpenalized,
            mask=self.mask,
            scale_per=self.scale_per,
            max_memory=self.max_memory,
            device=self.device,
        )
        return data, settings

    def _fit_at(
        self,
        data: Data,
        posed: tuple[Problem, Penalty | None],
        choice: Choice,
        alpha: float,
        fraction: float,
        settings: Settings,
        start: Solution | None = None,
    ) -> None:
        """Fit all the data with settled settings, and store the results."""
        problem, penalty = posed
        alpha = 0.0 if penalty is None else alpha
        if self.warm_start and start is None:
            start = self._previous_solution(problem, choice)
        inner = settings if penalty else settings.without_norm()
        convex = solution = solve(problem, penalty, alpha, inner, start)
        if fraction and penalty is not None and alpha > 0:
            debiased = refit(problem, penalty, [convex], rank=self.rank, precise=True)[0].solution
            solution = blend(problem, convex, debiased, fraction, penalty.atomic)
        (coef,), (free,) = problem.in_data_units(solution)
        count, responses = int(data.study.centred), problem.responses
        self.coef_ = data.schema.masked(coef)
        self.convex_coef_ = coef if solution is convex else problem.in_data_units(convex)[0][0]
        self.intercept_ = (free[0] if count else np.zeros(free.shape[1])).reshape(responses)[()]
        self.confounder_coef_ = free[count:].reshape(len(free) - count, *responses)
        self.confounder_names_ = data.schema.free_terms
        self.alpha_, self.penalty_ = float(alpha), choice.penalty
        self.dual_gap_, self.n_iter_ = float(convex.gap[0]), int(convex.n_iter[0])
        self.certified_ = is_certified(problem, penalty, alpha)
        self.structure_ = _structure(problem, penalty, solution, coef, data.schema)
        self.debias_, self.schema_, self.labels_ = fraction, data.schema, data.labels
        self.response_labels_ = data.response_labels
        self.n_features_in_ = int(np.prod(data.schema.given))
        self._store_feature_names(data.schema.given_labels)
        if data.classes is not None:
            self.classes_ = data.classes
        self._restart = (choice.penalty, convex.coef, convex.state) if self.warm_start else None

    def _store_feature_names(self, labels: Labels | None) -> None:
        names = labels.coords[0] if labels and len(labels.dims) == 1 else None
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _previous_solution(self, problem: Problem, choice: Choice) -> Solution | None:
        restart = getattr(self, "_restart", None)
        if restart is None or restart[0] != choice.penalty or self.coef_.shape != problem.shape:
            return None
        unused = np.zeros(0)
        return Solution(self.alpha_, restart[1], unused, unused, unused, unused, restart[2])

    def _linear_prediction(self, X: Any, confounders: Any) -> tuple[Any, Any]:
        """Return the contraction of X with the coefficients, and X with its samples first."""
        check_is_fitted(self, "coef_")
        X = self.schema_.samples_first(X)
        design, free, _ = self.schema_.read(
            X, confounders, owner=type(self).__name__, max_memory=self.max_memory
        )
        product = design.forward(like(self.coef_.reshape(1, design.shape[1], -1), design.reference))
        prediction = to_numpy(product).reshape(-1, *np.shape(self.intercept_)) + self.intercept_
        if free.shape[1]:
            prediction += np.tensordot(free, self.confounder_coef_, 1)
        return like(prediction, design.reference) if is_device_array(X) else prediction, X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def labelled_coef(self) -> Any:
        """Return `coef_` as an xarray DataArray with the data's names and labels."""
        check_is_fitted(self, "coef_")
        return (self.labels_ or Labels.numbered("axis", self.coef_.ndim)).to_xarray(self.coef_)

    def summary(self) -> str:
        """Say in plain words what was fitted and what it found."""
        check_is_fitted(self, "coef_")
        return describe(self)


def _structure(
    problem: Problem, penalty: Penalty | None, solution: Solution, coef: np.ndarray, schema: Schema
) -> Structure:
    if penalty is None or solution.alpha == 0:
        return Structure("dense", tuple(range(coef.ndim)), schema.masked(coef) != 0)
    atoms = None
    if penalty.atomic:
        atoms = np.zeros((0, sum(coef.shape))) if solution.state[0] is None else solution.state[0]
        if problem.multiplier is not None:
            atoms = scale_atoms(
                atoms, problem.multiplier[0].reshape(problem.covariates), coef.shape
            )
    # Zeros inside a block would hide its rank, so its factors run on through masked entries.
    return penalty.structure(schema.masked(coef, penalty.selection_axes(coef.ndim)), atoms)

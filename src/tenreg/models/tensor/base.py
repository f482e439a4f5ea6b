"""What the tensor regressors and classifiers share: settings, the final fit, prediction."""

from dataclasses import KW_ONLY, dataclass, replace
from math import prod
from typing import Any, ClassVar

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tenreg.designs.gaps import Gaps
from tenreg.inference.fit import ConvexFit, LinearFit
from tenreg.inference.flips import Units
from tenreg.inference.intervals import uncertainty_of
from tenreg.inference.signal import Evidence
from tenreg.losses import Loss
from tenreg.models.inputs.covariates import Schema
from tenreg.models.inputs.data import Data, prepare, warn_if_filled
from tenreg.models.inputs.labels import Labels
from tenreg.models.inputs.settings import checked_level, checked_settings, checked_switch
from tenreg.models.nested import PenalizedEstimator
from tenreg.models.tensor.summary import describe, is_averaged
from tenreg.numerics.arrays import has_double, is_device_array, like, to_numpy
from tenreg.penalties import Structure
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.outliers import gross_rows
from tenreg.problem.problem import Settings


@dataclass(eq=False, repr=False)
class TensorModel(PenalizedEstimator):
    """A linear model with a tensor of coefficients. `TensorRegression` documents the settings."""

    penalty: Any
    _: KW_ONLY
    rank: Any = None
    scale_per: Any = None
    scale_responses: Any = "auto"
    drop_outliers: Any = "auto"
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

    # With metadata routing, these reach the model without being asked for.
    __metadata_request__fit: ClassVar = {"confounders": True, "offset": True}
    __metadata_request__predict: ClassVar = {"confounders": True}
    __metadata_request__score: ClassVar = {"confounders": True}

    @property
    def loss_type(self) -> type[Loss]:
        """The loss of the fitted model."""
        raise NotImplementedError

    def _loss_settings(self) -> dict[str, Any]:
        """Return the arguments of `prepare` that define the loss."""
        raise NotImplementedError

    @property
    def coef_(self) -> np.ndarray:
        """`tensor_`; but in scikit-learn's layout if X was a matrix and y had at most two axes."""
        return self._as_coef(self.tensor_, self.confounder_coef_)

    def _as_coef(self, tensor: np.ndarray, free: np.ndarray) -> np.ndarray:
        schema, responses = self.schema_, np.shape(self.intercept_)
        if len(schema.given) > 1 or len(responses) > 1:
            return tensor
        flat = tensor.reshape(-1, *responses)
        if count := len(schema.unpenalized):
            flat = np.insert(flat, schema.unpenalized - np.arange(count), free[:count], axis=0)
        return np.atleast_2d(flat.T) if self.loss_type.takes_classes else flat.T

    def _prepare(self, X: Any, y: Any, is_tuned: bool, **beside: Any) -> tuple[Data, Settings]:
        """Check the data and settings. If the strength `is_tuned`, gross values are left out."""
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
            **beside,
            **self._loss_settings(),
            owner=type(self).__name__,
            fit_intercept=bool(self.fit_intercept),
            sample_shape=self.sample_shape,
            unpenalized=self.unpenalized,
            mask=self.mask,
            scale_per=self.scale_per,
            max_memory=self.max_memory,
            device=self.device,
        )
        drops = checked_switch("drop_outliers", self.drop_outliers)
        if is_tuned if drops is None else drops:
            rows = gross_rows(data.dataset)
            data = replace(data, dataset=data.dataset.without(rows), outliers=rows)
        return data, settings

    def _store_coefficients(self, data: Data, fit: LinearFit) -> None:
        count, responses, free = int(data.dataset.centred), data.dataset.responses, fit.free
        self.tensor_, self.pattern_ = map(data.schema.masked, (fit.coef, fit.pattern(data.dataset)))
        self.intercept_ = (free[0] if count else np.zeros(free.shape[1])).reshape(responses)[()]
        self.confounder_coef_ = free[count:].reshape(len(free) - count, *responses)

    def _store(
        self, data: Data, fit: ConvexFit, choice: Choice, alpha: float, fraction: float, tol: float
    ) -> None:
        """Copy the results of a fit, and the settings that it was made with."""
        self._store_coefficients(data, fit)
        self.convex_coef_, self.confounder_names_ = fit.convex_coef, data.schema.free_terms
        self.alpha_, self.penalty_, self.debias_ = float(alpha), choice.penalty, fraction
        self.dual_gap_, self.n_iter_ = float(fit.solution.gap[0]), int(fit.solution.n_iter[0])
        self.certified_, self.structure_ = fit.certified, _structure(fit, data.schema)
        self.fitted_with_ = {
            "ridge": choice.ridge,
            "standardize": choice.standardize,
            "scale_responses": choice.scale_responses,
            "smooth": choice.smooth,
            "fit_intercept": data.dataset.centred,
            "tol": tol,
        }
        self.outliers_, self.schema_, self.labels_ = data.outliers, data.schema, data.labels
        self.response_labels_ = data.response_labels
        self.spreads_ = np.sqrt(data.dataset.quick_spreads()).reshape(data.dataset.covariates)
        self.means_ = data.dataset.means.reshape(data.dataset.covariates)
        self.n_filled_ = data.n_filled
        self.n_features_in_ = prod(data.schema.given)
        self._store_feature_names(data.schema.given_labels)
        if data.classes is not None:
            self.classes_ = data.classes

    def _store_inference(
        self, samples: Dataset, fit: ConvexFit, units: Units | None, evidence: Evidence | None
    ) -> None:
        """Keep the test of signal if there was one, and the standard errors of a full refit."""
        self.evidence_, self.p_value_ = evidence, evidence and evidence.p_value
        is_refit = units is not None and self.debias_ == 1 and fit.penalty is not None
        self.uncertainty_ = uncertainty_of(samples, fit, units) if units and is_refit else None

    def _store_feature_names(self, labels: Labels | None) -> None:
        names = labels.coords[0] if labels and len(labels.dims) == 1 else None
        self.__dict__.pop("feature_names_in_", None)
        if names and all(isinstance(name, str) for name in names):
            self.feature_names_in_ = np.array(names, dtype=object)

    def _linear_prediction(self, X: Any, confounders: Any) -> tuple[Any, Any]:
        """Return the contraction of X with the coefficients, and X with its samples first."""
        check_is_fitted(self, "tensor_")
        X = self.schema_.samples_first(X)
        design, free, _ = self.schema_.read(
            X, confounders, owner=type(self).__name__, max_memory=self.max_memory
        )
        if isinstance(design, Gaps):
            if self.means_ is None:
                raise ValueError("X contains NaN, and this model's file has no means to fill it.")
            warn_if_filled(0 if self.n_filled_ else design.count)
            design = design.filled(self.means_.reshape(1, -1))
        product = design.forward(
            like(self.tensor_.reshape(1, design.shape[1], -1), design.reference)
        )
        prediction = to_numpy(product).reshape(-1, *np.shape(self.intercept_)) + self.intercept_
        if free.shape[1]:
            prediction += np.tensordot(free, self.confounder_coef_, 1)
        if is_device_array(X):
            return like(prediction, design.reference if has_double(X) else X), X
        return prediction, X

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        return tags

    def labelled_coef(self) -> Any:
        """Return `tensor_` as an xarray DataArray with the data's names and labels."""
        check_is_fitted(self, "tensor_")
        return (self.labels_ or Labels.numbered("axis", self.tensor_.ndim)).to_xarray(self.tensor_)

    def coef_interval(self, level: float = 0.95) -> tuple[np.ndarray, np.ndarray]:
        """Return lower and upper limits for each coefficient of a debiased fit.

        They are conditional on the structure: they take the support, or the ranks, as known in
        advance. So coefficients outside the support get limits of zero, and a block that was
        selected by chance is covered less often than `level` says. They allow for unequal
        variances and for `groups`. They are shaped like `coef_`, with NaN for unpenalized columns.
        """
        check_is_fitted(self, "tensor_")
        level = checked_level(level)
        if is_averaged(self) or self.debias_ != 1 or self.penalty_ is None:
            raise ValueError(
                "coef_interval needs one debiased fit, since shrunken coefficients are biased. Fit "
                "with debias=True, and in a search also with average=False or a named penalty."
            )
        if self.uncertainty_ is None:
            raise ValueError(
                "This fit has no standard errors: it has too many parameters for its samples or "
                "for a quick estimate, or it comes from a file of format 1. Refit with a larger "
                "alpha or max_memory, or a lower rank."
            )
        unknown = np.full_like(self.confounder_coef_, np.nan)
        lower, upper = map(self.schema_.masked, self.uncertainty_.interval(level))
        return self._as_coef(lower, unknown), self._as_coef(upper, unknown)

    def summary(self) -> str:
        """Say in plain words what was fitted and what it found."""
        check_is_fitted(self, "tensor_")
        return describe(self)


def _structure(fit: ConvexFit, schema: Schema) -> Structure:
    coef, penalty = fit.coef, fit.penalty
    if penalty is None:
        return Structure("dense", tuple(range(coef.ndim)), schema.masked(coef) != 0)
    # Zeros inside a block would hide its rank, so its factors run on through masked entries.
    return penalty.structure(schema.masked(coef, penalty.selection_axes(coef.ndim)), fit.atoms)

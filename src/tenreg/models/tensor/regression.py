"""The regressors."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from sklearn.base import RegressorMixin

from tenreg.inference.fit import LinearFit
from tenreg.losses import CoxLoss, Loss, PoissonLoss, loss_named
from tenreg.models.inputs.data import Data, checked_offset
from tenreg.models.inputs.frames import is_pandas
from tenreg.models.inputs.labels import Labels, is_xarray
from tenreg.models.inputs.settings import checked_level
from tenreg.models.metrics import concordance, d2_poisson_score, r2_score
from tenreg.models.tensor.base import TensorModel
from tenreg.models.tensor.searched import SearchedFit
from tenreg.models.tensor.single import SingleFit
from tenreg.numerics.arrays import like, to_numpy
from tenreg.selection.validation import MANY_ROWS


@dataclass(eq=False, repr=False, kw_only=True)
class _Regressor(RegressorMixin, TensorModel):
    loss: Any = "squared"
    huber_scale: Any = "auto"

    __metadata_request__predict: ClassVar = {"offset": True}
    __metadata_request__score: ClassVar = {"offset": True}

    @property
    def loss_type(self) -> type[Loss]:
        return loss_named(getattr(self, "loss_", self.loss))

    def _loss_settings(self) -> dict[str, Any]:
        return {"loss_type": loss_named(self.loss), "huber_scale": self.huber_scale}

    def _store_coefficients(self, data: Data, fit: LinearFit) -> None:
        dataset, loss = data.dataset, data.dataset.loss
        self.loss_, self.has_offset_ = self.loss, loss.offset is not None
        super()._store_coefficients(data, fit)
        for name in ("scale_", "event_times_", "log_hazard_"):
            self.__dict__.pop(name, None)
        if (scale := loss.scale_as(dataset.responses)) is not None:
            self.scale_ = scale
        if isinstance(loss, CoxLoss):
            self.event_times_, self.log_hazard_ = loss.baseline(fit.predictions(dataset))

    def _means(self, X: Any, confounders: Any, offset: Any) -> tuple[Any, Any]:
        f, X = self._linear_prediction(X, confounders)
        offset = checked_offset(X, offset, tuple(f.shape), self.response_labels_, self.loss_type)
        if offset is not None:
            shape = (len(offset), *[1] * (f.ndim - 1)) if offset.shape[1] == 1 else f.shape
            f = f + like(offset.reshape(shape), f)
        return f if self.loss_type.takes_times else self.loss_type.mean(f), X

    def predict(self, X: Any, confounders: Any = None, offset: Any = None) -> Any:
        """Return predictions shaped like y, with labels if X has them.

        Under the Poisson loss these are expected counts; without an `offset`, for an exposure of
        one. Under the Cox loss they are log hazard ratios to the mean sample.
        """
        return self._labelled(*self._means(X, confounders, offset))

    def predict_survival(self, X: Any, times: Any = None, confounders: Any = None) -> np.ndarray:
        """Return each sample's probability of outliving each of the `times`, under the Cox loss.

        They are `event_times_` by default. After the last of those, the curves stay level.
        """
        risks = to_numpy(self._linear_prediction(X, confounders)[0])
        if not self.loss_type.takes_times:
            raise ValueError("Survival curves need a model that was fitted with loss='cox'.")
        times = self.event_times_ if times is None else np.asarray(times, dtype=float)
        if times.ndim > 1 or np.isnan(times).any():
            raise ValueError("times must be a number or a sequence of numbers.")
        logs = np.r_[-np.inf, self.log_hazard_][np.searchsorted(self.event_times_, times, "right")]
        return np.exp(-CoxLoss.mean(np.add.outer(risks, logs)))

    def _labelled(self, prediction: Any, X: Any) -> Any:
        labels = self.response_labels_
        if is_xarray(X):
            return (labels or Labels.numbered("y", np.ndim(self.intercept_))).to_xarray(
                prediction, X
            )
        return labels.to_pandas(prediction, X.index) if labels and is_pandas(X) else prediction

    def score(
        self, X: Any, y: Any, sample_weight: Any = None, confounders: Any = None, offset: Any = None
    ) -> float:
        """Return R², averaged over the responses and leaving out missing ones.

        Under the Poisson loss it is the share of the deviance explained, and under the Cox loss
        Harrell's concordance.
        """
        predicted = self.predict(X, confounders, offset)
        if self.has_offset_ and offset is None:
            raise ValueError("The model was fitted with an offset, so its score needs one too.")
        metrics: dict[type[Loss], Any] = {PoissonLoss: d2_poisson_score, CoxLoss: concordance}
        return metrics.get(self.loss_type, r2_score)(y, predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = tags.input_tags.three_d_array = True
        tags.target_tags.positive_only = self.loss == "poisson"
        return tags


@dataclass(eq=False, repr=False)
class TensorRegression(SingleFit, _Regressor):
    """Linear regression of tensors on tensors, with a convex penalty and a proof of optimality.

    It minimises ``sum_i w_i |y_i - <X_i, T> - b|^2 / (2 sum w) + alpha R(T) + ridge |T|^2 / 2``.
    Axis numbers refer to T, so they leave out the sample axis.

    Parameters
    ----------
    penalty : Penalty or None, default L1()
        The norm R. None gives plain ridge.
    alpha : float or "pivotal", default "pivotal"
        "pivotal" sets it from noise simulated on this design, and estimates `sigma_`.
    loss : "squared", "huber", "poisson" or "cox", default "squared"
        What takes the place of the squared error: for outliers in y, for counts, or for a y of
        events and times. A subclass of `tenreg.losses.Loss` works too.
    huber_scale : float, array or "auto", default "auto"
        The noise level. Huber's loss turns linear at 1.345 times that.
    ridge : float or array, default 0
    debias : bool or float, default False
        Refit without the penalty on the structure found. A fraction goes part of the way.
    rank : int or sequence of int, optional
        The rank of a debiased low-rank fit; one per slice, axis or pair if a sequence. Chosen
        from the data by default. It needs `debias`.
    standardize : bool or "auto", default "auto"
        Penalize the coefficients of columns scaled to unit variance. Under a low-rank penalty the
        scales are a product of one per axis. `coef_` is always in the data's units. "auto" does
        so under the pivotal alpha, if the columns' spreads differ.
    scale_per : axis or tuple of axes, optional
        Standardize with one scale per index of these axes, shared across the others.
    scale_responses : bool or "auto", default "auto"
        Fit each response divided by its standard deviation. "auto" does so if their spreads differ,
        alpha is left to the data, and `standardize` is not False.
    drop_outliers : bool or "auto", default "auto"
        Leave out the few samples with a gross value in X or y. "auto" does so if alpha is left to
        the data.
    smooth : dict, optional
        Maps an axis, or a `Graph`, to a strength ``s``, which adds ``s / 2`` times the sum of
        squared differences between neighbours.
    mask : array of bool, optional
        False where a covariate does not exist. X may hold anything there, and `coef_` is zero.
    sample_shape : tuple of int, optional
        The shape of one sample, for a flat X.
    unpenalized : list of int or str, optional
        Columns of a flat X to treat as confounders.
    fit_intercept : bool, default True
    tol : float, default 1e-4
        The relative duality gap to reach.
    max_iter : int, default 10000
    max_memory : float, optional
        Bytes of working memory. By default twice the size of X, and at least 1 GB; on a GPU, half
        of what is free there.
    warm_start : bool, default False
        Start from the previous fit, if it had the same penalty and shape.
    device : str, optional
        A PyTorch device to move X to, such as "cuda".
    verbose : bool, optional
        Show progress. By default, only for long work in a terminal or notebook.
    random_state : int or None, default 0

    Attributes
    ----------
    tensor_ : ndarray of shape ``X.shape[1:] + y.shape[1:]``
        The coefficient tensor T; under `sample_shape`, its first axes have that shape.
    coef_ : ndarray
        The same. But if X is a matrix and y has at most two axes, it has scikit-learn's layout: a
        row for each response, and a column for each of X, the `unpenalized` ones included.
    convex_coef_ : ndarray
        The minimiser, which the certificate is for: before debiasing, and with masked entries as
        a low-rank penalty or smoothing fills them in.
    pattern_ : ndarray shaped like `tensor_`
        The covariance of X with the prediction, given the confounders: where the signal shows.
        ``tensor_ * pattern_`` is each coefficient's part of the predictions' variance.
    spreads_ : ndarray of shape ``X.shape[1:]``
        The standard deviation of each covariate; of a stored X, estimated from a few samples.
    means_ : ndarray of shape ``X.shape[1:]``
        The mean of each covariate, which fills NaN in X.
    n_filled_ : int
        How many values of X were NaN.
    intercept_ : float or ndarray of shape ``y.shape[1:]``
    confounder_coef_ : ndarray
        One row for each of `confounder_names_`.
    alpha_ : float
    sigma_ : float
        The estimated noise level, if alpha is "pivotal".
    scale_ : float or ndarray of shape ``y.shape[1:]``
        The noise level of Huber's loss.
    event_times_, log_hazard_ : ndarray
        Under the Cox loss, the logarithm of the mean sample's cumulative hazard at those times.
    p_value_ : float or None
        Of the test that X says nothing about y beyond the confounders; at least 0.002. None if
        alpha was given.
    dual_gap_ : float
        The objective exceeds its minimum by at most this share of itself.
    converged_ : bool
    certified_ : bool
        False where the gap is only an estimate.
    n_iter_ : int
    structure_ : Structure
    outliers_ : ndarray of int
        The samples that were left out.
    fitted_with_ : dict
        The ridge, scaling, smoothing, intercept and tolerance of the fit.
    """


@dataclass(eq=False, repr=False)
class TensorRegressionCV(SearchedFit, _Regressor):
    """An average of the linear models that cross-validation favours.

    Parameters and attributes that are not listed here are those of `TensorRegression`.

    Parameters
    ----------
    penalty : Penalty, list or "auto", default "auto"
        A list is searched. Automatic penalties come from the shape of the coefficients.
    average : bool or "auto", default "auto"
        "auto" averages the candidates if the penalty is automatic and no `rank` is given. False
        gives the best single fit.
    ridge : float, array, list or "auto", default "auto"
        "auto" tries none, two shares of the best plain ridge, and plain ridge itself.
    debias : bool, float, list or "auto", default "auto"
        "auto" tries fractions from 0 to 1.
    standardize : bool, list or "auto", default "auto"
        "auto" tries both if the columns' spreads differ.
    smooth : dict or list of dict, optional
        A list is searched, and so is a strength of "auto".
    alphas : int or array, default 50
        Values are all tried. A count gives a geometric grid from `alpha_max`, which extends itself
        while the error falls, and in a costly search ends once the error has clearly risen.
    eps : float, default 0.001
        The last alpha's share of the first.
    cv : int, splitter or "auto", default "auto"
        "auto" is 5 folds, or as many as there are groups. Those and a count respect `groups`, keep
        repeated samples together, and shuffle the samples unless they resemble their neighbours.
    n_jobs : int, optional
        Threads that share the work. By default, a search on small data uses as many as BLAS may.

    Attributes
    ----------
    tensor_, coef_, pattern_, intercept_, confounder_coef_
        The weighted average of the `members_`. The other attributes of `TensorRegression`, such as
        `structure_` and `dual_gap_`, are those of `best_estimator_`.
    members_ : DataFrame
        The averaged candidates, with their `weight` and held-out `mean_error`.
    best_estimator_ : TensorRegression
        The best single convex fit. It is empty if there is no evidence of signal.
    penalty_ : Penalty or None
        Its penalty; None stands for plain ridge.
    best_params_ : dict
        ``TensorRegression(**best_params_)`` gives `best_estimator_`.
    alphas_ : ndarray
        Its grid. For plain ridge, these and `alpha_` are ridge strengths.
    mse_path_ : ndarray of shape (alphas, folds)
        Its held-out errors. Responses in different units are weighted by their inverse variances.
    cv_results_ : dict
        One row per convex candidate: its best settings, `mean_error`, and the `standard_error` of
        its difference from `best_estimator_`, which is row `best_index_`.
    expected_error_ : float
        The error to expect on new data: the model's held-out error, corrected for the search.
    ridge_error_ : float or None
        The same for tuned ridge, if the search tried it.
    held_out_ : HeldOut
        Out-of-fold predictions, with the `samples`, `measured` and `predicted` of each.
    empty_error_ : float
        The held-out error of the model with no coefficients.
    notes_ : list of str
        What the search noticed about the samples, and how it allowed for that.
    """

    single_type = TensorRegression

    def _store_coefficients(self, data: Data, fit: LinearFit) -> None:
        super()._store_coefficients(data, fit)
        if (held_out := self.held_out_).is_survival and len(held_out.samples) < MANY_ROWS:
            # Fitted risks order their own samples too well, and would make the curves too steep.
            self.event_times_, self.log_hazard_ = held_out.survival().baseline(held_out.predicted)

    def predict_interval(
        self, X: Any, level: float = 0.9, confounders: Any = None, offset: Any = None
    ) -> tuple[Any, Any]:
        """Return lower and upper limits, shaped like y, that hold a new response so often.

        Each response's width is a quantile of its out-of-fold errors; of counts, those of their
        roots. So `level` is an average over new samples like those fitted, and not a promise for
        each X.
        """
        means, X = self._means(X, confounders, offset)
        if self.loss_type.takes_times:
            raise ValueError("The Cox loss predicts risks and no times. Use predict_survival.")
        if self.held_out_ is None:
            raise ValueError("Intervals need held_out_, which files of format 1 lack. Fit again.")
        if self.has_offset_ and offset is None:
            raise ValueError("The model was fitted with an offset, so its intervals need one too.")
        lower, upper = self.held_out_.limits(to_numpy(means), checked_level(level))
        return self._labelled(like(lower, means), X), self._labelled(like(upper, means), X)

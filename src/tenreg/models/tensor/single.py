"""Fitting at one setting."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np

from tenreg.inference.debias import debias_fraction, takes_rank
from tenreg.inference.fit import fit_convex
from tenreg.inference.pivotal import pivotal_alpha
from tenreg.inference.scale import with_pilot_scale
from tenreg.models.inputs.labels import same_samples
from tenreg.models.inputs.settings import checked_alpha, checked_switch, warn_if_unconverged
from tenreg.models.tensor.base import TensorModel
from tenreg.penalties import L1
from tenreg.problem.condensing import condensed
from tenreg.problem.dataset import Choice, Dataset
from tenreg.problem.problem import Solution
from tenreg.selection.dependence import Dependence
from tenreg.selection.folds import checked_groups

# About as many fits as finding the noise level takes.
PIVOTAL_FITS = 5


@dataclass(eq=False, repr=False)
class SingleFit(TensorModel):
    """A tensor model whose settings the user gives."""

    penalty: Any = L1()  # noqa: RUF009 - penalties are immutable
    _: KW_ONLY
    alpha: Any = "pivotal"
    ridge: Any = 0.0
    debias: Any = False
    standardize: Any = "auto"

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        groups: Any = None,
        confounders: Any = None,
        offset: Any = None,
    ) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array of shape (n, ...), data frame or MNE epochs
            A few NaN are filled with their columns' means.
        y : array of shape (n, ...)
            In regression, NaN marks a missing response.
        sample_weight : array of shape (n,), optional
        groups : array of shape (n,), optional
            Labels samples that depend on one another, such as one subject's trials. The pivotal
            alpha and `coef_interval` allow for that.
        confounders : array or DataFrame with n rows, optional
            Fitted without penalty. Text and categorical columns are coded as indicators.
        offset : array of shape (n,) or like y, optional
            The logarithm of the exposure, under the Poisson loss.
        """
        given, fraction = checked_alpha(self.alpha, "pivotal"), debias_fraction(self.debias)
        pivotal = given is None and self.penalty is not None
        beside = {"sample_weight": sample_weight, "confounders": confounders, "offset": offset}
        data, settings = self._prepare(X, y, pivotal, **beside)
        data = replace(data, dataset=with_pilot_scale(data.dataset, self.penalty, settings.seed))
        dataset = condensed(data.dataset, PIVOTAL_FITS if pivotal else 1, settings.tol)
        choice = Choice(self.penalty, self.ridge, False, self.smooth)
        choice = with_scaling(dataset, choice, self.standardize, self.scale_responses, pivotal)
        if self.rank is not None and not (
            fraction and takes_rank(dataset, self.penalty, self.rank)
        ):
            raise ValueError(
                f"rank={self.rank!r} needs debias=True and a low-rank penalty, with one number for "
                "all or one for each of its slices, axes or pairs."
            )
        alpha, start = 0.0 if self.penalty is None else given or 0.0, None
        groups = checked_groups(same_samples(X, groups, "groups"), data.dataset.design.shape[0])
        units, evidence = None, None
        if pivotal or fraction == 1:
            units = Dependence.find(data.dataset, groups).units(data.dataset.loss)
        self.__dict__.pop("sigma_", None)
        if pivotal and units:
            alpha, sigma, evidence, start = pivotal_alpha(dataset, choice, settings, units)
            if dataset.loss.is_quadratic:
                self.sigma_ = sigma
        key = choice.penalty, dataset.covariates, dataset.responses
        if self.warm_start and start is None and getattr(self, "_restart", [None])[0] == key:
            start = self._restart[1]
        fit = fit_convex(dataset, choice, alpha, settings, fraction, self.rank, start)
        self._store(replace(data, dataset=dataset), fit, choice, alpha, fraction, settings.tol)
        self._store_inference(data.dataset, fit, units, evidence)
        kept = replace(fit.solution, predictions=np.zeros(0)) if self.warm_start else None
        self._restart: tuple[Any, Solution | None] = key, kept
        self.converged_ = warn_if_unconverged(self.dual_gap_, settings)
        return self


def with_scaling(
    dataset: Dataset, choice: Choice, standardize: Any, scale_responses: Any, pivotal: bool
) -> Choice:
    """Settle the scaling. One pivotal alpha only suits columns, and responses, of like sizes."""
    columns = checked_switch("standardize", standardize)
    responses = checked_switch("scale_responses", scale_responses)
    if responses is None:
        responses = pivotal and columns is not False and dataset.response_scales_differ()
    if columns is None:
        columns = pivotal and dataset.scales_differ()
    columns = columns or dataset.scale_per is not None
    return replace(choice, standardize=columns, scale_responses=responses)

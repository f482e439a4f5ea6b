"""Fitting at one setting."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from tenreg.models.base import TensorModel, checked_alpha, warn_if_unconverged
from tenreg.penalties import L1
from tenreg.selection.condensing import condensed, pose_safely
from tenreg.selection.pivotal import pivotal_alpha
from tenreg.selection.search import debias_fraction
from tenreg.selection.study import Choice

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
    standardize: bool = False

    def fit(self, X: Any, y: Any, sample_weight: Any = None, confounders: Any = None) -> Self:
        """Fit the model.

        Parameters
        ----------
        X : array of shape (n, ...)
        y : array of shape (n, ...)
            In regression, NaN marks a missing response.
        sample_weight : array of shape (n,), optional
        confounders : array or DataFrame with n rows, optional
            Fitted without penalty. Text and categorical columns are coded as indicators.
        """
        given, fraction = checked_alpha(self.alpha, "pivotal"), debias_fraction(self.debias)
        pivotal = given is None
        if not isinstance(self.standardize, bool | np.bool_):
            raise ValueError(f"standardize must be True or False; got {self.standardize!r}.")
        data, settings = self._prepare(X, y, sample_weight, confounders)
        scaled = bool(self.standardize) or self.scale_per is not None
        choice = Choice(self.penalty, self.ridge, scaled, self.smooth)
        study = condensed(data.study, PIVOTAL_FITS if pivotal else 1, settings.tol)
        problem, penalty = study.pose(choice)
        alpha, start = given or 0.0, None
        self.__dict__.pop("sigma_", None)
        if pivotal and penalty is not None:
            samples = problem if study is data.study else data.study.pose(choice)[0]
            alpha, sigma, start = pivotal_alpha(problem, penalty, settings, samples)
            if not self._classifies:
                self.sigma_ = sigma
        if study is not data.study:
            problem, penalty = pose_safely(study, data.study, choice, alpha)
        self._fit_at(data, (problem, penalty), choice, alpha, fraction, settings, start)
        self.converged_ = warn_if_unconverged(self.dual_gap_, settings)
        return self

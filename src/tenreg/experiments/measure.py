"""Fitting one simulated data set, with the paper's oracle or without."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import process_time

import numpy as np

from tenreg.experiments.cells import Sample, Trial, shared_normals
from tenreg.models.tensor.paths import regularization_path
from tenreg.models.tensor.regression import TensorRegressionCV
from tenreg.penalties import Penalty

TOL = 1e-3
# Multiples of the noise level, which is the dual norm of the noise's gradient.
FIRST_GRID = 0.9 * 0.8 ** np.arange(4)
EXTENSION = 0.7 ** np.arange(1, 4)
# With too few samples the error falls all the way to interpolation, and with too little signal
# all the way to the empty model. A step that gains less than this share ends the search.
FLAT = 0.005


@dataclass(frozen=True)
class Result:
    """One run of one trial, which `trial` names.

    `bracketed` is False where the oracle stopped at a flat end of its grid.
    """

    trial: str
    run: int
    squared_error: float
    relative_error: float
    snr: float
    alpha: float
    bracketed: bool
    dual_gap: float
    cpu_seconds: float


@dataclass(frozen=True)
class Fit:
    """An estimate's squared Frobenius error, and where it was found."""

    squared_error: float
    alpha: float
    dual_gap: float
    bracketed: bool = True


def measure(trials: Sequence[Trial], run: int) -> list[Result]:
    """Simulate and fit one run of each trial."""
    clock, results = process_time(), []
    normals = shared_normals(run, max(trial.cell.normals_needed for trial in trials))
    for trial in trials:
        sample = trial.cell.simulate(run, normals)
        if trial.tuning == "oracle" and trial.penalty is not None:
            fit = fit_with_oracle(sample, trial.penalty)
        else:
            fit = fit_with_defaults(sample, trial.penalty)
        started, clock = clock, process_time()
        results.append(
            Result(
                trial=repr(trial),
                run=run,
                relative_error=float(np.sqrt(fit.squared_error / np.sum(sample.coef**2))),
                snr=float(sample.signal.std() / trial.cell.sigma),
                cpu_seconds=clock - started,
                **vars(fit),
            )
        )
    return results


def fit_with_oracle(sample: Sample, penalty: Penalty) -> Fit:
    """Return the fit nearest the truth, on a grid that grows until it holds the minimum."""
    gradient = np.tensordot(sample.X, sample.y - sample.signal, (0, 0)) / len(sample.y)
    level = penalty.resolve(gradient.shape).quick_duals(gradient[None]).max()
    fits = _fits_along(sample, penalty, level * FIRST_GRID)
    while True:
        best = min(fits, key=lambda fit: fit.squared_error)
        if best is not fits[0] and best is not fits[-1]:
            return best
        neighbour = fits[1] if best is fits[0] else fits[-2]
        if best.squared_error >= (1 - FLAT) * neighbour.squared_error and len(fits) > len(
            FIRST_GRID
        ):
            return Fit(best.squared_error, best.alpha, best.dual_gap, bracketed=False)
        if best is fits[0]:
            fits = _fits_along(sample, penalty, best.alpha / EXTENSION) + fits
        else:
            fits += _fits_along(sample, penalty, best.alpha * EXTENSION)


def _fits_along(sample: Sample, penalty: Penalty, alphas: np.ndarray) -> list[Fit]:
    path = regularization_path(
        sample.X, sample.y, penalty, alphas=alphas, fit_intercept=False, tol=TOL, verbose=False
    )
    return [
        Fit(float(np.sum((coef - sample.coef) ** 2)), float(alpha), float(gap))
        for coef, alpha, gap in zip(path.coefs, path.alphas, path.dual_gaps, strict=True)
    ]


def fit_with_defaults(sample: Sample, penalty: Penalty | None) -> Fit:
    """Return what a user gets who names at most the penalty."""
    model = TensorRegressionCV(penalty or "auto", verbose=False).fit(sample.X, sample.y)
    error = np.sum((model.tensor_ - sample.coef) ** 2)
    return Fit(float(error), float(model.alpha_), float(model.dual_gap_))

"""Each series by itself: moments, filled gaps, and a regression on its own past."""

import numpy as np

from tenreg.models.var.dynamics import Process, lagged
from tenreg.numerics.arrays import divide

PERSISTENT = 0.9
# Beyond so many typical deviations, a value is taken for an outlier.
CLIP = 3.0
RUN = 12


def moments(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's mean and standard deviation, skipping NaN; exact if it is constant."""
    seen = ~np.isnan(values)
    count, first = np.maximum(seen.sum(axis=0), 1), np.nan_to_num(np.fmax.reduce(values, axis=0))
    mean = first + np.nansum(values - first, axis=0) / count
    return mean, np.sqrt(np.nansum((values - mean) ** 2, axis=0) / count)


def typical_size(errors: np.ndarray) -> np.ndarray:
    """Return each column's standard deviation about zero, unmoved by a few outliers."""
    sizes, counts = np.sort(np.abs(errors), axis=0), np.sum(~np.isnan(errors), axis=0)
    # Zeros do not count toward the quantile: a policy rate rests for most of the time.
    zeros = np.sum(sizes == 0, axis=0)
    place = np.maximum(zeros + 0.9 * (counts - zeros) - 1, 0).round().astype(int)
    return np.nan_to_num(np.take_along_axis(sizes, place[None], axis=0)[0]) / 1.645


def autocorrelation(values: np.ndarray) -> np.ndarray:
    """Return each series' correlation with its previous value."""
    centred = values - moments(values)[0]
    products = moments(centred[1:] * centred[:-1])[0]
    return np.clip(divide(products, moments(centred**2)[0]), -1, 1)


def bridged(values: np.ndarray, known: int) -> np.ndarray:
    """Fill gaps from each series' own past, by an AR(1) of the first `known` rows."""
    missing = np.isnan(values)
    if not missing.any():
        return values
    mean, memory = moments(values[:known])[0], autocorrelation(values[:known])
    filled = np.where(missing, mean, values)
    for row in 1 + np.flatnonzero(missing[1:].any(axis=1)):
        filled[row] = np.where(missing[row], mean + memory * (filled[row - 1] - mean), filled[row])
    return filled


def persistent(values: np.ndarray) -> np.ndarray:
    """Say which series are close to a random walk."""
    # The sample autocorrelation of a random walk falls short of one by about 5 / rows.
    shortfall = np.minimum(5 / np.maximum((~np.isnan(values)).sum(axis=0), 1), 0.3)
    return autocorrelation(values) + shortfall > PERSISTENT


def wander(errors: np.ndarray) -> np.ndarray:
    """Return how far the errors' local mean strays, in units of their standard deviation.

    Shrinkage and slow changes leave errors of one sign in runs, which add up in long forecasts.
    """
    span, reach = int(np.clip(len(errors) // 8, 2, RUN)), CLIP * typical_size(errors)
    errors = np.clip(errors, -reach, reach)
    errors = divide(errors, moments(errors)[1])
    products = sum(
        2 * (span - lag) * moments(errors[lag:] * errors[:-lag])[0] for lag in range(1, span)
    )
    correlation = products / span / (span - 1) + 1 / len(errors)
    # It cannot be negative, and an estimate within its error of zero leaves room above.
    return np.sqrt((correlation + np.sqrt(correlation**2 + 0.5 / span / len(errors))) / 2)


def usual_lags(rows: int) -> int:
    """Return the order of the autoregressions that describe a series before anything is tuned."""
    return int(np.clip(rows // 12, 1, 4))


def own_fits(
    values: np.ndarray, lags: int, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each series' ``(lags, series)`` least-squares coefficients, intercept and residuals.

    The residuals are shaped like `values`, with NaN where there are none.
    """
    mean, spread = moments(values)
    filled, rows = divide(bridged(values, len(values)) - mean, spread), np.arange(lags, len(values))
    recent = lagged(filled, rows, range(1, lags + 1)).transpose(2, 0, 1)
    X = np.concatenate([recent, np.ones((*recent.shape[:2], 1))], axis=2)
    seen = ~np.isnan(values[rows])
    seen = seen & (seen.sum(axis=0) > lags + 1)
    weighted = X.mT * (seen if weights is None else seen * weights[rows]).T[:, None]
    inverse = np.linalg.pinv(weighted @ X, 1e-13, hermitian=True)
    coef = np.matvec(inverse, np.matvec(weighted, filled[rows].T))
    residuals = np.full(values.shape, np.nan)
    residuals[rows] = values[rows] - mean - spread * np.matvec(X, coef).T
    slopes = coef[:, :lags].T
    return slopes, mean * (1 - slopes.sum(axis=0)) + spread * coef[:, lags], residuals


def own_orders(values: np.ndarray, most: int) -> np.ndarray:
    """Return each series' number of lags, by Akaike's criterion on the same rows."""
    counts, criteria = np.sum(~np.isnan(values[most:]), axis=0), []
    for lags in range(1, most + 1):
        residuals = own_fits(values[most - lags :], lags)[2]
        criteria.append(counts * np.log(np.nansum(residuals**2, axis=0) + 1e-300) + 2 * lags)
    return 1 + np.argmin(criteria, axis=0)


def autoregressions(values: np.ndarray, orders: np.ndarray) -> Process:
    """Return a process in which each series follows so many of its own lags."""
    count = values.shape[1]
    coef, intercept = np.zeros((orders.max(), count, count)), np.zeros(count)
    for lags in np.unique(orders):
        own = np.flatnonzero(orders == lags)
        coef[:lags, own, own], intercept[own], _ = own_fits(values[:, own], lags)
    return Process(coef, intercept, np.zeros((1, 0, count)))

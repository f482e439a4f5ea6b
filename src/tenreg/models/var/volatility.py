"""Weighting periods by their volatility, and forecasting it."""

from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import stats
from scipy.signal import lfilter

from tenreg.models.var.univariate import moments, own_fits, typical_size, usual_lags
from tenreg.numerics.arrays import divide

# The share of a period's volatility that the next one keeps.
DECAY = 0.9
# Innovations are taken for Student's t with so many degrees of freedom.
TAILS = 6
# No stretch counts as calmer than this share of a series' usual variance.
CALMEST = 0.05
# The mean of log(1 + z^2) for a standard normal z.
USUAL_SURPRISE = 0.533
# A common jump is measured as if there were so many more series, all calm.
FEW_SERIES = 3
# A common jump whose factor is below this is a shock.
SHOCK = 0.5
# An error whose square is so many variances is gross, and discounts so many later periods.
GROSS, LEVERAGE_LAGS = 36.0, 4
# Gross errors are exceptions up to this number or this share.
MOST_OUTLIERS, RARE = 5, 0.02
# In a wide panel, some series is always off, and at most this share of periods may pay for it.
MOST_DISCOUNTED = 0.2
# The latest period weighs so much more than the distant past, and the excess falls by a factor
# of e over this share of the sample. That is close to averaging fits to windows of all lengths.
RECENT_EXCESS, RECENT_SHARE = 2.0, 1 / 6


class Weights(NamedTuple):
    """What each value counts for.

    Attributes
    ----------
    precision : (periods, series) array
        The inverse of the local variance, and less where all series jump at once.
    robustness : (periods, series) array
        A further factor, which is small for an outlier.
    shock : (periods,) array
        A factor that is 1 but for a large common jump.
    blind : (periods, series) array
        The precision as the neighbouring periods suggest it. Scores and tests need this, since a
        weight that follows the period's own error favours the model that made the error.
    residuals : (periods, series) array
        The errors that the weights came from.
    """

    precision: np.ndarray
    robustness: np.ndarray
    shock: np.ndarray
    blind: np.ndarray
    residuals: np.ndarray

    @classmethod
    def of(cls, residuals: np.ndarray) -> Self:
        """Return the weights that one-step errors call for."""
        squares, seen = _squares(residuals), ~np.isnan(residuals)
        variance = np.ones_like(squares)
        for _ in range(3):
            heeded = squares * (TAILS + 1) / (TAILS + squares / variance)
            variance = np.maximum(_smoothed(heeded, seen), CALMEST)
        surprises = squares / variance
        varies = seen & squares.any(axis=0)
        # Of a few series, one outlier must not pass for a jump of all.
        excess = np.sum(np.log1p(surprises) - USUAL_SURPRISE, axis=1, where=varies)
        calm = np.exp(-np.maximum(excess / (varies.sum(axis=1) + FEW_SERIES), 0))
        # An outlier is a regressor in the next periods, where it would settle its slopes alone.
        # A series whose spikes recur has enough of them for an estimate.
        is_spiky = np.sum(surprises > GROSS, axis=0) > max(MOST_OUTLIERS, RARE * len(squares))
        gross = surprises.max(axis=1, where=~is_spiky, initial=0)
        before = np.concatenate([np.zeros(LEVERAGE_LAGS), gross[:-1]])
        worst = sliding_window_view(before, LEVERAGE_LAGS).max(axis=1)
        leverage = np.maximum(worst / max(GROSS, np.quantile(worst, 1 - MOST_DISCOUNTED)), 1)
        discount = np.maximum(leverage**-1.5, 1e-12)
        around = np.maximum(_smoothed(heeded, seen, itself=False), CALMEST)
        shock = np.minimum(calm / SHOCK, 1)
        blind = (discount * shock)[:, None] / around
        robustness = (TAILS + 1) / (TAILS + surprises)
        precision = (discount * calm * shock**2)[:, None] / variance
        return cls(precision, robustness, shock, blind, residuals)

    @classmethod
    def from_own_past(cls, values: np.ndarray) -> Self:
        """Return the weights that each series' own autoregression calls for."""
        lags = usual_lags(len(values))
        first = cls.of(own_fits(values, lags)[2])
        return cls.of(own_fits(values, lags, first.robust)[2])

    @property
    def robust(self) -> np.ndarray:
        """The weights for fitting."""
        return self.precision * self.robustness

    def shared(self) -> np.ndarray:
        """Return one weight for each period, for all series."""
        return np.exp(np.log(self.robust).mean(axis=1))

    def corrections(self, rows: np.ndarray, shares: np.ndarray) -> np.ndarray:
        """Return what to add to the series, so that `shared` weights act like each series' own.

        A fit to the sum is a scoring step toward the weighted fit: it has that fit's gradient, but
        one Gram matrix serves all equations. `shares` are the rows' weights in it.
        """
        relative = self.robust[rows] / self.shared()[rows, None]
        return (relative / (shares @ relative) - 1) * np.nan_to_num(self.residuals[rows])


def scale_share(tails: float) -> float:
    """Return the squared scale of the Student's t that fits a normal distribution of variance 1."""
    return 1 - 1.5 / tails


def missed_mean(residuals: np.ndarray) -> np.ndarray:
    """Return the part of the errors' mean that chance does not explain.

    Weights discount large errors, so where those all have one sign, they take a part of the mean.
    """
    periods = np.arange(len(residuals))
    shares = recency(periods, len(periods))[:, None] * ~np.isnan(residuals)
    terms = np.nan_to_num(residuals) * divide(shares, shares.sum(axis=0))
    mean, variance = terms.sum(axis=0), np.sum(terms**2, axis=0)
    return mean * np.clip(divide(mean**2, variance) / 3 - 1, 0, 1)


def recency(rows: np.ndarray, end: np.ndarray | int) -> np.ndarray:
    """Return the extra weight of the rows for being close to an `end`."""
    return 1 + RECENT_EXCESS * np.exp(-np.abs(end - rows) / (RECENT_SHARE * end))


def is_volatile(values: np.ndarray) -> bool:
    """Say whether changing variances or heavy tails describe the series better than neither."""
    residuals = own_fits(values, usual_lags(len(values)))[2]
    residuals = residuals[:, typical_size(residuals) > 1e-8 * moments(values)[1]]
    squares, seen = _squares(residuals), ~np.isnan(residuals)
    steady = divide(squares.sum(axis=0), seen.sum(axis=0).astype(float))
    nearby = _smoothed(np.minimum(squares, 16), seen, itself=False)
    local = (nearby + np.minimum(steady, 1)) / 2 * (TAILS - 1) / TAILS
    errors = np.sqrt(squares)
    gains = stats.t.logpdf(errors, TAILS, scale=np.sqrt(local))
    gains = np.sum((gains - stats.norm.logpdf(errors, scale=np.sqrt(steady))) * seen, axis=0)
    return bool(len(gains) and max(gains.sum(), gains.max() - np.log(len(gains))) > 3)


def outlook(residuals: np.ndarray, weights: Weights) -> tuple[np.ndarray, np.ndarray]:
    """Return the innovations' covariance in the long run, and their present relative spread."""
    seen, size = ~np.isnan(residuals), typical_size(residuals)
    periods, errors = np.arange(len(residuals)), np.nan_to_num(residuals)
    shares = weights.shock[:, None] * seen
    limit = np.maximum(5 * size, np.quantile(np.abs(errors), 1 - RARE, axis=0, method="lower"))
    usual = np.clip(errors, -limit, limit) * np.sqrt(divide(shares, shares.sum(axis=0)))
    covariance = usual.T @ usual
    heeded = errors**2 * weights.robustness / scale_share(TAILS)
    latest = DECAY ** periods[::-1, None] * shares
    # A few periods' worth of the long run steadies so short an average.
    present = (np.sum(latest * heeded, axis=0) + 2 * np.diag(covariance)) / (latest.sum(axis=0) + 2)
    return covariance, np.sqrt(divide(present, np.diag(covariance)))


def _squares(residuals: np.ndarray) -> np.ndarray:
    return np.minimum(divide(np.abs(np.nan_to_num(residuals)), typical_size(residuals)), 1e8) ** 2


def _smoothed(values: np.ndarray, seen: np.ndarray, itself: bool = True) -> np.ndarray:
    """Average each column's values with those before and after. Far from any, the result is 1."""

    def summed(terms: np.ndarray) -> np.ndarray:
        before, after = (lfilter([0, DECAY], [1, -DECAY], terms[::way], axis=0) for way in (1, -1))
        return before + after[::-1] + itself * terms + 1e-3

    return summed(values * seen) / summed(seen.astype(float))

"""The Granger network: which series help to forecast which."""

import numpy as np
import pandas as pd
from scipy import special, stats

from tenreg.models.var.regression import LaggedRegression
from tenreg.models.var.univariate import moments
from tenreg.numerics.arrays import divide

# The tests hold the first lags of all series fixed, as many as take this share of the rows.
ROOM = 0.25


def granger_table(
    regression: LaggedRegression,
    coef: np.ndarray,
    names: pd.Index,
    level: float,
    weights: np.ndarray,
) -> pd.DataFrame:
    """Return a row for each pair of different series that `coef` links, strongest first."""
    spread, count = moments(regression.values)[1], len(names)
    strength = divide(np.linalg.norm(coef, axis=0) * spread[:, None], spread)
    sources, targets = np.nonzero(coef.any(axis=0) & ~np.eye(count, dtype=bool))
    p_values, recent = np.full((2, count, count), np.nan), regression.recent()
    for target in np.unique(targets):
        p_values[..., target] = _p_values(
            regression, recent, coef[..., target] != 0, target, weights[:, target]
        )
    table = pd.DataFrame(
        {
            "source": names[sources].to_flat_index(),
            "target": names[targets].to_flat_index(),
            "strength": strength[sources, targets],
            "strongest_lag": 1 + np.abs(coef[:, sources, targets]).argmax(axis=0),
            "p_value": p_values[0, sources, targets],
        }
    )
    # The penalty picked these links from all pairs and all sets of lags, so all count as tested.
    choices = special.comb(len(coef), np.count_nonzero(coef[:, sources, targets], axis=0))
    table["significant"] = p_values[1, sources, targets] * choices * count * (count - 1) < level
    return table.sort_values("strength", ascending=False, kind="stable", ignore_index=True)


def _p_values(
    regression: LaggedRegression,
    recent: np.ndarray,
    used: np.ndarray,
    target: int,
    weights: np.ndarray,
) -> np.ndarray:
    """F-test each source's `used` lags in a least-squares fit of one target.

    The second row allows for the lags' dependence on earlier errors, which inflates the statistic
    by about the number of series over that of rows. Far in the tail, that doubles false links.
    """
    seen, p_values = regression.observed[:, target], np.full((2, used.shape[1]), np.nan)
    # A link that the penalty left out would lend its effect to those that resemble it.
    held = used | (np.arange(len(used)) < int(ROOM * seen.sum() / used.shape[1]))[:, None]
    held[:, target] = True
    columns = np.column_stack([recent[:, held], regression.free[:, 1:]])[seen]
    left = len(columns) - columns.shape[1] - 1
    if left < 1:
        return p_values
    y = regression.values[regression.rows[seen], target]
    both, shares = np.column_stack([columns, y]), weights[seen] / weights[seen].sum()
    both -= moments(both)[0]
    both = (both - shares @ both) * np.sqrt(shares)[:, None]
    columns, y = divide(both[:, :-1], np.sqrt(np.mean(both[:, :-1] ** 2, axis=0))), both[:, -1]
    # The trace of ridge leaves a source that others duplicate with a huge variance: no evidence.
    inverse = np.linalg.inv(columns.T @ columns + 1e-11 * len(y) * np.eye(columns.shape[1]))
    estimate = inverse @ (columns.T @ y)
    noise = max(np.sum((y - columns @ estimate) ** 2) / left, 1e-20 * (y @ y))
    owners = np.where(used[held], np.nonzero(held)[1], -1)
    sources, sizes = np.unique(owners[owners >= 0], return_counts=True)
    explained = [
        estimate[own] @ np.linalg.solve(inverse[np.ix_(own, own)], estimate[own])
        for own in (np.flatnonzero(owners == source) for source in sources)
    ]
    factors = np.array([[1.0], [1 - used.shape[1] / len(y)]])
    p_values[:, sources] = stats.f.sf(factors * np.array(explained) / sizes / noise, sizes, left)
    return p_values

"""Penalties and data that many tests share."""

import numpy as np

import tenreg as tr

# Each works on any coefficient tensor with at least three axes, the first three being 3 x 4 x 2.
SHAPE = (3, 4, 2)
_weights = np.random.default_rng(0).uniform(0.5, 2, size=SHAPE)
CONVEX = {
    "l1": tr.L1(),
    "fibers": tr.Group(per=(1, 2)),
    "slices": tr.Group(per=1, weights=_weights[0, :, 0]),
    "reordered": tr.Group(per=(2, 0), weights=_weights[:, 0].T),
    "q=1.5": tr.Group(per=0, q=1.5),
    "q=3": tr.Group(per=1, q=3),
    "q=inf": tr.Group(per=(0, 2), q=np.inf),
    "low-rank slices": tr.Nuclear(rows=0, cols=1),
    "unfolding": tr.Nuclear(rows=1),
    "square": tr.Nuclear(rows=(0, 2)),
    "hierarchical": tr.Hierarchical(along=1),
    "hierarchical by slice": tr.Hierarchical(along=0, per=1, weights=_weights[1, :, 1]),
    "sparse group": 0.3 * tr.L1() + tr.Group(per=1, weights=_weights[2, :, 0]),
    "few low-rank slices": tr.Nuclear(rows=0, cols=1) + 0.5 * tr.Group(per=2),
    "crossed groups": tr.Group(per=0) + 2 * tr.Group(per=1),
    "sparse and low-rank": 0.2 * tr.L1() + tr.Nuclear(rows=0),
    "tucker": tr.OverlappedNuclear(),
    "weighted tucker": tr.OverlappedNuclear(axes=(2, 0), weights=(1, 3)),
    "pairwise": tr.PairwiseNuclear(),
}
ALL = CONVEX | {"cp": tr.TensorNuclear()}
# One of each kind, for tests whose cost multiplies.
KINDS = {
    name: ALL[name]
    for name in (
        "l1",
        "slices",
        "low-rank slices",
        "hierarchical",
        "sparse group",
        "tucker",
        "pairwise",
        "cp",
    )
}

# Total variation, latent sums and constraints, on a tensor that can be symmetric.
SQUARE = (4, 4, 2)
RING = np.roll(np.diag([1.0, 2, 0.5, 1]), 1, axis=1)
RING += RING.T
TV, ROWS, COLUMNS = tr.TotalVariation, tr.Group(per=0), tr.Group(per=1)
LOW_RANK, HUBS = tr.Nuclear(rows=0, cols=1), tr.Symmetric(tr.Latent(ROWS, COLUMNS))
EXACT = {
    "all axes": TV(),
    "graph": TV(axes=1, graph=RING),
    "weighted lasso": 2 * TV(axes=0) + TV(axes=1) + tr.L1(weights=[0, 0.5]),
    "symmetric lasso": tr.Symmetric(tr.L1(weights=1 - np.eye(4)[..., None])),
    "symmetric low rank": tr.Symmetric(LOW_RANK),
    "non-negative plateaus": tr.NonNegative(TV(axes=(0, 1))),
    "both constraints": tr.NonNegative(tr.Symmetric(TV(axes=(0, 1)) + tr.L1())),
}
ITERATIVE = {
    "few flat slices": TV(axes=0) + tr.Group(per=1, weights=[1, 0, 1, 1]),
    "subnetwork": tr.Symmetric(ROWS),
    "non-negative low rank": tr.NonNegative(LOW_RANK),
    "hubs": HUBS,
    "latent Tucker": tr.Latent(*(tr.Nuclear(rows=axis) for axis in range(3))),
    "plateaus plus spikes": tr.Latent(TV(axes=(0, 1)), 1.5 * tr.L1()),
    "non-negative sum": tr.NonNegative(tr.Latent(0.6 * tr.L1(), LOW_RANK)),
}
COMPOSITE = EXACT | ITERATIVE


def regression(n=40, response_axes=0, seed=0, shape=SHAPE, noise=0.5):
    """Return correlated covariates with a mean, and responses with a structured signal."""
    rng = np.random.default_rng(seed)
    covariates = shape[: len(shape) - response_axes]
    X = rng.standard_normal((n, *covariates))
    X = X + 0.5 * np.roll(X, 1, axis=1) + 0.7
    coef = rng.standard_normal(shape) * (rng.random(shape) < 0.6)
    y = np.tensordot(X, coef, len(covariates))
    return X, y + noise * rng.standard_normal(y.shape) + 2


def outcomes(loss, signal, seed=0):
    """Return responses for a loss: counts, values with outliers, or events and tied times."""
    rng, signal = np.random.default_rng(seed), signal - signal.mean()
    if loss == "huber":
        return signal + rng.standard_t(1.5, signal.shape)
    rates = np.exp(signal / (signal.std() or 1))
    if loss == "poisson":
        return rng.poisson(2 * rates) * 1.0
    times, ends = rng.exponential(1 / rates), rng.exponential(3, len(rates))
    return np.column_stack([times < ends, np.minimum(times, ends).round(1)])


PLAIN = {"ridge": 0, "debias": False, "standardize": False}


def gap_by_hand(X, y, penalty, alpha, coef):
    n, flat = len(X), (X - X.mean(axis=0)).reshape(len(X), -1)
    y = (y - y.mean(axis=0)).reshape(n, -1)
    residual = y - flat @ coef.reshape(flat.shape[1], -1)
    dual = residual * min(1, alpha / penalty.dual_norm((flat.T @ residual / n).reshape(coef.shape)))
    primal = np.sum(residual**2) / (2 * n) + alpha * penalty(coef)
    return 1 - (np.sum(dual * y) - np.sum(dual**2) / 2) / n / primal

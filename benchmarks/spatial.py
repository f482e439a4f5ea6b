"""Total variation on a 32 x 32 x 32 volume, beside nilearn's SpaceNet. See docs/penalties.md.

python benchmarks/spatial.py      (needs `pip install nilearn`)

SpaceNet's total variation is isotropic and tenreg's is not, so each is held to its own objective.
tenreg's time is that of the public call, at the loosest `tol` whose fit is within the error of a
far tighter one. SpaceNet's is that of its solver alone, until it first comes within the error of
the least objective that it reaches. If it had to be stopped, its true time is longer.
"""

import argparse
from time import process_time

import numpy as np
from scipy.ndimage import gaussian_filter

import tenreg as tr
from environments import restart_with_threads

SHAPE, SAMPLES = (32, 32, 32), 200
BALLS = [(1, (9, 9, 10), 5), (-1, (22, 20, 22), 4), (1, (10, 23, 20), 3)]
ERRORS, TOLS = (1e-3, 1e-4), (1e-1, 3e-2, 1e-2, 3e-3, 1e-3, 1e-4, 1e-7)


def simulate():
    """Return centred, smoothed volumes, and responses to three balls at a signal to noise of 3."""
    rng, voxels = np.random.default_rng(0), np.moveaxis(np.indices(SHAPE), 0, -1)
    coef = sum(sign * (np.linalg.norm(voxels - at, axis=-1) <= size) for sign, at, size in BALLS)
    X = gaussian_filter(rng.standard_normal((SAMPLES, *SHAPE)), (0, 1, 1, 1), mode="wrap")
    X = (X - X.mean(axis=0)) / X.std()
    y = np.tensordot(X, coef, 3)
    y += y.std() / 3 * rng.standard_normal(SAMPLES)
    return X, y - y.mean()


def ours(X, y, penalty, alpha):
    """Return the seconds to each of the errors, and to a certificate of the smallest."""
    seconds, values = [], []
    for tol in TOLS:
        start = process_time()
        model = tr.TensorRegression(penalty, alpha=alpha, tol=tol).fit(X, y)
        seconds.append(process_time() - start)
        values.append(np.mean((y - model.predict(X)) ** 2) / 2 + alpha * penalty(model.coef_))
    return first_within(seconds, np.array(values)), seconds[TOLS.index(ERRORS[-1])]


def first_within(seconds, values):
    return [seconds[np.argmax(values <= (1 + error) * values.min())] for error in ERRORS]


def space_net(X, y, alpha, l1_ratio, patience):
    """Return the seconds to each of the errors, and whether the solver was stopped."""
    from nilearn.decoding.space_net_solvers import tvl1_solver

    start, history = process_time(), []

    def record(state):
        history.append((process_time() - start, state["best_energy"]))
        return history[-1][0] > patience

    flat, mask = X.reshape(len(X), -1), np.ones(SHAPE, bool)
    options = {"loss": "mse", "max_iter": 100_000, "tol": 1e-9 * (y @ y), "callback": record}
    tvl1_solver(flat, y, len(X) * alpha, l1_ratio, mask, **options)
    seconds, values = np.array(history).T
    return first_within(seconds, values), seconds[-1] > patience


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--l1-ratios", type=float, nargs="+", default=[0.5, 0.0])
    parser.add_argument("--shares", type=float, nargs="+", default=[0.1, 0.02], help="of alpha_max")
    parser.add_argument("--patience", type=float, default=90, help="seconds for each SpaceNet fit")
    options, (X, y) = parser.parse_args(), simulate()
    print("| l1_ratio | alpha / alpha_max | Error | tenreg, s | SpaceNet, s | Ratio | Proved, s |")
    print("|---" * 7 + "|")
    for l1_ratio in options.l1_ratios:
        penalty = (1 - l1_ratio) * tr.TotalVariation() + l1_ratio * tr.L1()
        top = tr.alpha_max(X, y, penalty)
        for share in options.shares:
            theirs, was_stopped = space_net(X, y, share * top, l1_ratio, options.patience)
            (own, proved), more = ours(X, y, penalty, share * top), "over " * bool(was_stopped)
            for error, one, peer in zip(ERRORS, own, theirs, strict=True):
                cells = f"{error:g} | {one:.1f} | {more}{peer:.1f} | {more}{peer / one:.1f}"
                print(f"| {l1_ratio} | {share} | {cells} | {proved:.1f} |", flush=True)


if __name__ == "__main__":
    restart_with_threads(1)
    main()
